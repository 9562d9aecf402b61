"""AddRmsNormQuant and its parts. A row stays in registers where it fits, and is read once.

A wider row is cut into segments: one launch measures them, and a second reads them again.
"""

import ctypes
import math
import struct

import torch
import triton
import triton.language as tl

from foothill.backends import RowOperands
from foothill.backends.triton import launching
from foothill.backends.triton.formats import (
    from_bits,
    load,
    offset,
    place,
    pointer,
    program_indices,
    round_to,
    store,
)
from foothill.backends.triton.launching import Pointer, takes_pointers
from foothill.core.dtypes import FLOAT32, NUMBER
from foothill.core.operator import Launch
from foothill.core.tensor import Shape

_WIDEST_IN_REGISTERS = 8192
_SEGMENT = 4096
_LEAST_TILE = 2048


@triton.jit
def _add(x1, x2, rows, columns, mask, X1: tl.constexpr, X2: tl.constexpr, STEP: tl.constexpr):
    total = load(place(x1, rows, columns, X1), mask, X1)
    if X2 != "":
        total = round_to(total + load(place(x2, rows, columns, X2), mask, X2), STEP)
    return total


@triton.jit
def _measure(values):
    """Each row's sum of squares in float64, and a power of two that brings the row near 1."""
    largest = tl.max(values.to(tl.int32, bitcast=True) & 0x7F800000, 1)
    scale = from_bits((254 << 23) - tl.minimum(tl.maximum(largest, 1 << 23), 253 << 23))
    scaled, wide = values * scale[:, None], scale.to(tl.float64)
    return tl.sum(scaled * scaled, 1).to(tl.float64) / (wide * wide), scale


@triton.jit
def _parameter(matrix, columns, mask, TYPE: tl.constexpr):
    if TYPE == "number":  # its bits stand in the address's place
        result = from_bits(tl.full((1, 1), 0, tl.int32) + tl.cast(matrix[0], tl.int32))
    else:
        # Loaded in the tile's own shape, so that it needs no trip through shared memory.
        pointers = pointer(matrix[0], TYPE) + offset(columns, matrix[2])[None, :]
        result = load(tl.broadcast_to(pointers, mask.shape), mask, TYPE).to(tl.float32)
    return result


@triton.jit
def _quantize(
    y, scales, zeros, columns, mask, SCALES: tl.constexpr, ZEROS: tl.constexpr, DIVIDE: tl.constexpr
):
    if SCALES != "":
        scale = tl.broadcast_to(_parameter(scales, columns, mask, SCALES), y.shape)
        y = tl.div_rn(y, scale) if DIVIDE else y * scale
        # A missing zero point is added too: that turns -0 into 0.
        y += _parameter(zeros, columns, mask, ZEROS) if ZEROS != "" else 0.0
    return y


@triton.jit
def measure_segments(
    x1,
    x2,
    partial,
    width,
    segments,
    X1: tl.constexpr,
    X2: tl.constexpr,
    STEP: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    program = tl.program_id(0)
    rows, columns = (
        program_indices(program // segments, 1),
        program_indices(program % segments, COLUMNS),
    )
    squares, _ = _measure(_add(x1, x2, rows, columns, (columns < width)[None, :], X1, X2, STEP))
    tl.store(pointer(partial, "float64") + program_indices(program, 1), squares)


@triton.jit
def _sum_segments(partial, rows, segments):
    total, first = tl.zeros((1, 256), tl.float64), 0
    while first < segments:
        lanes = first + tl.arange(0, 256)[None, :]
        pointers = pointer(partial, "float64") + rows[:, None] * segments + lanes
        total += tl.load(pointers, lanes < segments, other=0)
        first += 256
    return tl.sum(total, 1)


@triton.jit(do_not_specialize=["height"])  # or the batch would choose the order of a sum
def finish_rows(
    x1, x2, gamma, beta, scales1, zeros1, scales2, zeros2, y1, y2, x, rstd, partial, height, width,
    segments, epsilon_bits,
    X1: tl.constexpr, X2: tl.constexpr, GAMMA: tl.constexpr, BETA: tl.constexpr,
    SCALES1: tl.constexpr, ZEROS1: tl.constexpr, SCALES2: tl.constexpr, ZEROS2: tl.constexpr,
    Y1: tl.constexpr, Y2: tl.constexpr, X: tl.constexpr, RSTD: tl.constexpr,
    STEP: tl.constexpr, DIVIDE: tl.constexpr, SEGMENTED: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Each operand's type goes by its name in capitals, and is empty if it is absent."""
    segment = tl.program_id(0) % segments
    rows, columns = (
        program_indices(tl.program_id(0) // segments, ROWS),
        program_indices(segment, COLUMNS),
    )
    mask = (rows < height)[:, None] & (columns < width)[None, :]
    y = _add(x1, x2, rows, columns, mask, X1, X2, STEP)
    if X != "":
        tl.debug_barrier()  # x may be x1 or x2, so every thread must have read them
        store(place(x, rows, columns, X), y, mask, X)

    if GAMMA != "":
        squares, scale = _measure(y)
        if SEGMENTED:
            squares = _sum_segments(partial, rows, segments)
        epsilon = tl.cast(epsilon_bits, tl.int64).to(tl.float64, bitcast=True)
        factor = 1.0 / tl.sqrt(squares / tl.cast(width, tl.float64) + epsilon)
        if RSTD != "":
            pointers = pointer(rstd[0], "float32") + offset(rows, rstd[1])
            tl.store(pointers, factor.to(tl.float32), (rows < height) & (segment == 0))
        y = y * scale[:, None] * (factor / scale.to(tl.float64)).to(tl.float32)[:, None]
        y = round_to(round_to(y, STEP) * _parameter(gamma, columns, mask, GAMMA), STEP)
        if BETA != "":
            y = round_to(y + _parameter(beta, columns, mask, BETA), STEP)

    q = _quantize(y, scales1, zeros1, columns, mask, SCALES1, ZEROS1, DIVIDE)
    store(place(y1, rows, columns, Y1), q, mask, Y1)
    if Y2 != "":
        q = _quantize(y, scales2, zeros2, columns, mask, SCALES2, ZEROS2, DIVIDE)
        store(place(y2, rows, columns, Y2), q, mask, Y2)


def row_kernel(
    operands: RowOperands,
    row: Shape,
    epsilon: float = 0,
    divide: bool = True,
    stepwise: bool = False,
) -> Launch:
    """Every setting follows from the width, so a row's result does not depend on its batch."""
    specs, x1 = operands.broadcast(row), operands.x1
    layouts = [launching.matrix_axes(spec, len(row)) if spec else () for spec in specs]
    types = tuple(spec.dtype if spec else "" for spec in specs)
    height, width = math.prod(x1.shape[: -len(row)]), math.prod(row)
    columns = (
        _SEGMENT if width > _WIDEST_IN_REGISTERS else launching.power_of_two(width, width * 2 + 2)
    )
    rows, segments = max(_LEAST_TILE // columns, 1), max(launching.blocks(width, columns), 1)
    programs = launching.blocks(height, rows) * segments if width or operands.rstd else 0
    step, is_segmented = x1.dtype if stepwise else FLOAT32, segments > 1 and bool(operands.gamma)
    (epsilon_bits,) = struct.unpack("q", struct.pack("d", epsilon))
    settings = {"STEP": step, "COLUMNS": columns, "num_warps": rows * columns // 512}

    @takes_pointers
    def launch(*addresses: Pointer) -> None:
        matrices = [
            (
                ctypes.c_int32.from_address(address.address).value if dtype == NUMBER else address,
                *layout,
            )
            for address, dtype, layout in zip(addresses, types, layouts, strict=True)
        ]
        sums = launching.scratch(programs, torch.float64, x1.device) if is_segmented else 0
        if is_segmented:
            arguments = *matrices[:2], sums, width, segments, *types[:2]
            launching.start(measure_segments, programs, x1.device, *arguments, **settings)
        arguments = *matrices, sums, height, width, segments, epsilon_bits, *types
        flags = {"DIVIDE": divide, "SEGMENTED": is_segmented, "ROWS": rows}
        launching.start(finish_rows, programs, x1.device, *arguments, **flags, **settings)

    return Launch(launch, operands)
