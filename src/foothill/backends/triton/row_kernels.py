"""AddRmsNormQuant and its parts. A row stays in registers where it fits, and is read once.

A wider row is cut into segments: one launch measures them, and a second reads them again.
"""

import math

import torch
import triton
import triton.language as tl

from foothill.backends import RowOperands
from foothill.backends.triton import launching
from foothill.backends.triton.formats import (
    from_bits,
    hifloat8_codes,
    load,
    offset,
    place,
    pointer,
    program_indices,
    round_to,
    store,
)
from foothill.backends.triton.hifloat8_kernels import codes_table
from foothill.backends.triton.launching import Pointer, Start
from foothill.core.dtypes import FLOAT32, HIFLOAT8
from foothill.core.operator import Launch
from foothill.core.tensor import Shape

_WIDEST_IN_REGISTERS = 8192
_SEGMENT = 4096
_LEAST_TILE = 2048


@triton.jit
def add(x1, x2, rows, columns, mask, X1: tl.constexpr, X2: tl.constexpr, STEP: tl.constexpr):
    total = load(place(x1, rows, columns, X1), mask, X1)
    if X2 != "":
        total = round_to(total + load(place(x2, rows, columns, X2), mask, X2), STEP)
    return total


@triton.jit
def measure(values, ALWAYS_SCALES: tl.constexpr):
    """The rows over a power of two each, those powers, and each row's own sum of squares.

    A row is brought near 1 only where float32 would not do for its squares.
    """
    squares = tl.sum(values * values, 1)
    scale = tl.full(squares.shape, 1.0, tl.float32)
    is_extreme = ~((squares > 2.0**-60) & (squares < 2.0**120)) | ALWAYS_SCALES
    if tl.max(is_extreme.to(tl.int32)) > 0:
        largest = tl.max(values.to(tl.int32, bitcast=True) & 0x7F800000, 1)
        inverse = from_bits((254 << 23) - tl.minimum(tl.maximum(largest, 1 << 23), 253 << 23))
        scale = tl.where(is_extreme, inverse, 1.0)
        values *= scale[:, None]
        squares = tl.sum(values * values, 1)
    # 254 less its exponent is that of a power of two's reciprocal.
    undo = from_bits((254 << 23) - scale.to(tl.int32, bitcast=True)).to(tl.float64)
    return values, undo, squares.to(tl.float64) * undo * undo


@triton.jit
def reciprocal_root(squares, width, epsilon_bits):
    epsilon = tl.cast(epsilon_bits, tl.int64).to(tl.float64, bitcast=True)
    return 1.0 / tl.sqrt(squares / tl.cast(width, tl.float64) + epsilon)


@triton.jit
def parameter(matrix, columns, mask, TYPE: tl.constexpr):
    if TYPE == "":
        result = tl.zeros((1, 1), tl.float32)
    elif TYPE == "number":  # its bits stand in the address's place
        result = from_bits(tl.full((1, 1), 0, tl.int32) + tl.cast(matrix[0], tl.int32))
    else:
        # Loaded in the tile's own shape, so that it needs no trip through shared memory.
        pointers = pointer(matrix[0], TYPE) + offset(columns, matrix[2])[None, :]
        result = load(tl.broadcast_to(pointers, mask.shape), mask, TYPE).to(tl.float32)
    return result


@triton.jit
def _quantize(y, scales, zeros, DIVIDE: tl.constexpr):
    """A missing zero point is added too, as 0: that turns -0 into 0."""
    return (tl.div_rn(y, tl.broadcast_to(scales, y.shape)) if DIVIDE else y * scales) + zeros


@triton.jit
def store_result(pointers, values, mask, table, TYPE: tl.constexpr):
    if TYPE == "hifloat8":
        tl.store(pointers, hifloat8_codes(values, table), mask)
    else:
        store(pointers, values, mask, TYPE)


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
    values = add(x1, x2, rows, columns, (columns < width)[None, :], X1, X2, STEP)
    _, _, squares = measure(values, True)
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
    x1, x2, gamma, beta, scales1, zeros1, scales2, zeros2, y1, y2, x, rstd, partial, table, height,
    width, segments, epsilon_bits,
    X1: tl.constexpr, X2: tl.constexpr, GAMMA: tl.constexpr, BETA: tl.constexpr,
    SCALES1: tl.constexpr, ZEROS1: tl.constexpr, SCALES2: tl.constexpr, ZEROS2: tl.constexpr,
    Y1: tl.constexpr, Y2: tl.constexpr, X: tl.constexpr, RSTD: tl.constexpr,
    STEP: tl.constexpr, DIVIDE: tl.constexpr, SEGMENTED: tl.constexpr, ALWAYS_SCALES: tl.constexpr,
    IS_FULL: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Each operand's type goes by its name in capitals, and is empty if it is absent."""
    segment = tl.program_id(0) % segments
    rows, columns = (
        program_indices(tl.program_id(0) // segments, ROWS),
        program_indices(segment, COLUMNS),
    )
    if IS_FULL:
        mask = tl.full((ROWS, COLUMNS), True, tl.int1)
    else:
        mask = (rows < height)[:, None] & (columns < width)[None, :]
    y = add(x1, x2, rows, columns, mask, X1, X2, STEP)
    # These loads are under way while the row is summed.
    weight = parameter(gamma, columns, mask, GAMMA)
    scale = parameter(scales1, columns, mask, SCALES1)
    zero = parameter(zeros1, columns, mask, ZEROS1)
    if X != "":
        tl.debug_barrier()  # x may be x1 or x2, so every thread must have read them
        store(place(x, rows, columns, X), y, mask, X)

    if GAMMA != "":
        y, power, squares = measure(y, ALWAYS_SCALES)
        if SEGMENTED:
            squares = _sum_segments(partial, rows, segments)
        factor = reciprocal_root(squares, width, epsilon_bits)
        if RSTD != "":
            pointers = pointer(rstd[0], "float32") + offset(rows, rstd[1])
            tl.store(pointers, factor.to(tl.float32), (rows < height) & (segment == 0))
        y = round_to(round_to(y * (factor * power).to(tl.float32)[:, None], STEP) * weight, STEP)
        if BETA != "":
            y = round_to(y + parameter(beta, columns, mask, BETA), STEP)

    q = _quantize(y, scale, zero, DIVIDE) if SCALES1 != "" else y
    store_result(place(y1, rows, columns, Y1), q, mask, table, Y1)
    if Y2 != "":
        scale2 = parameter(scales2, columns, mask, SCALES2)
        q = _quantize(y, scale2, parameter(zeros2, columns, mask, ZEROS2), DIVIDE)
        store_result(place(y2, rows, columns, Y2), q, mask, table, Y2)


def row_tile(width: int) -> tuple[int, int, int, int]:
    """The rows and columns of a program's tile, the segments of a row, and the warps."""
    is_wide = width > _WIDEST_IN_REGISTERS
    columns = _SEGMENT if is_wide else launching.power_of_two(width, _WIDEST_IN_REGISTERS)
    rows = max(_LEAST_TILE // columns, 1)
    return rows, columns, max(launching.blocks(width, columns), 1), rows * columns // 512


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
    rows, columns, segments, warps = row_tile(width)
    programs = launching.blocks(height, rows) * segments if width or operands.rstd else 0
    step, is_segmented = x1.dtype if stepwise else FLOAT32, segments > 1 and bool(operands.gamma)
    epsilon_bits = launching.bits_of(epsilon)
    settings = {"STEP": step, "COLUMNS": columns, "num_warps": warps}
    flags = {
        "DIVIDE": divide,
        "SEGMENTED": is_segmented,
        # In these cases, a row's squares do not tell whether float32 can hold its factor.
        "ALWAYS_SCALES": is_segmented or epsilon > 2.0**100,
        "IS_FULL": rows == 1 and width == segments * columns,
        "ROWS": rows,
    }
    table = codes_table(x1.device, saturates=True) if HIFLOAT8 in types else None

    def launch(start: Start, *places: Pointer | int) -> None:
        matrices = [(place, *layout) for place, layout in zip(places, layouts, strict=True)]
        sums = launching.scratch(programs, torch.float64, x1.device) if is_segmented else 0
        if is_segmented:
            arguments = *matrices[:2], sums, width, segments, *types[:2]
            start(measure_segments, programs, *arguments, **settings)
        arguments = *matrices, sums, table.use() if table else 0, height, width, segments
        start(finish_rows, programs, *arguments, epsilon_bits, *types, **flags, **settings)

    return launching.launch_of(launch, operands)
