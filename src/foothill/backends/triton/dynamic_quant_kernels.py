"""The dynamic quantisations. A row stays in registers where it fits, and is read once.

A program walks a wider row a segment at a time, and reads it again for each of its steps.
"""

import math

import triton
import triton.language as tl

from foothill.backends import DynamicOperands
from foothill.backends.triton import launching
from foothill.backends.triton.formats import (
    from_bits,
    offset,
    place,
    pointer,
    program_indices,
    store,
)
from foothill.backends.triton.hifloat8_kernels import codes_table
from foothill.backends.triton.launching import Pointer, Start
from foothill.backends.triton.row_kernels import (
    add,
    measure,
    parameter,
    reciprocal_root,
    row_tile,
    store_result,
)
from foothill.core.dtypes import HIFLOAT8, LARGEST
from foothill.core.operator import Launch


@triton.jit
def _read(x1, x2, rows, height, width, segment, TYPES: tl.constexpr, COLUMNS: tl.constexpr):
    columns = program_indices(segment, COLUMNS)
    mask = (rows < height)[:, None] & (columns < width)[None, :]
    return add(x1, x2, rows, columns, mask, TYPES[0], TYPES[1], "float32"), columns, mask


@triton.jit
def _smoothed(
    values, parameters, rstd, columns, mask, width, epsilon_bits,
    TYPES: tl.constexpr, SEGMENTED: tl.constexpr, ALWAYS_SCALES: tl.constexpr,
):  # fmt: skip
    """The values to be quantised. `rstd` is known beforehand only for a row in segments."""
    if TYPES[2] != "":
        values, power, squares = measure(values, ALWAYS_SCALES)
        factor = rstd if SEGMENTED else reciprocal_root(squares, width, epsilon_bits)
        values *= (factor * power).to(tl.float32)[:, None]
        values *= parameter(parameters[0], columns, mask, TYPES[2])
    if TYPES[3] != "":
        values += parameter(parameters[1], columns, mask, TYPES[3])
    if TYPES[4] != "":
        values *= parameter(parameters[2], columns, mask, TYPES[4])
    return tl.where(mask, values, 0.0)


@triton.jit
def _largest_bits(values):
    """Magnitudes are compared as integers, among which a NaN is the largest of all."""
    return tl.max(values.to(tl.int32, bitcast=True) & 0x7FFFFFFF, 1)


@triton.jit
def _write(y, x, table, rows, columns, mask, sums, values, scale, TYPES: tl.constexpr):
    divisor = tl.broadcast_to(tl.where(scale == 0, 1.0, scale)[:, None], values.shape)
    store_result(
        place(y, rows, columns, TYPES[5]), tl.div_rn(values, divisor), mask, table, TYPES[5]
    )
    if TYPES[7] != "":
        tl.debug_barrier()  # x may be x1 or x2, so every thread must have read them
        store(place(x, rows, columns, TYPES[7]), sums, mask, TYPES[7])


@triton.jit(do_not_specialize=["height"])  # or the batch would choose the order of a sum
def quantise_rows(
    x1, x2, gamma, beta, smooth_scales, y, scales, x, table, height, width, segments, epsilon_bits,
    TYPES: tl.constexpr, LARGEST: tl.constexpr, SEGMENTED: tl.constexpr,
    ALWAYS_SCALES: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """TYPES has each operand's type, in order, and is empty where one is absent."""
    rows, parameters = program_indices(tl.program_id(0), ROWS), (gamma, beta, smooth_scales)
    rstd, largest_code = tl.zeros((ROWS,), tl.float64), tl.full((ROWS,), LARGEST, tl.float32)
    if SEGMENTED:
        if TYPES[2] != "":
            squares, segment = tl.zeros((ROWS,), tl.float64), 0
            while segment < segments:
                sums, _, _ = _read(x1, x2, rows, height, width, segment, TYPES, COLUMNS)
                squares += measure(sums, True)[2]
                segment += 1
            rstd = reciprocal_root(squares, width, epsilon_bits)
        largest, scale, step = tl.zeros((ROWS,), tl.int32), tl.zeros((ROWS,), tl.float32), 0
        while step < 2 * segments:  # once to find the scale, and once to use it
            sums, columns, mask = _read(
                x1, x2, rows, height, width, step % segments, TYPES, COLUMNS
            )
            values = _smoothed(sums, parameters, rstd, columns, mask, width, 0, TYPES, True, True)
            if step < segments:
                largest = tl.maximum(largest, _largest_bits(values))
                scale = tl.div_rn(from_bits(largest), largest_code)
            else:
                _write(y, x, table, rows, columns, mask, sums, values, scale, TYPES)
            step += 1
    else:
        sums, columns, mask = _read(x1, x2, rows, height, width, 0, TYPES, COLUMNS)
        values = _smoothed(
            sums, parameters, rstd, columns, mask, width, epsilon_bits, TYPES, False, ALWAYS_SCALES
        )
        scale = tl.div_rn(from_bits(_largest_bits(values)), largest_code)
        _write(y, x, table, rows, columns, mask, sums, values, scale, TYPES)
    tl.store(pointer(scales[0], "float32") + offset(rows, scales[1]), scale, rows < height)


def dynamic_quant(operands: DynamicOperands, epsilon: float) -> Launch:
    x1, dtype = operands.x1, operands.y.dtype
    layouts = [launching.matrix_axes(spec) if spec else () for spec in operands]
    types = tuple(tl.constexpr(spec.dtype if spec else "") for spec in operands)
    height, width = math.prod(x1.shape[:-1]), x1.shape[-1]
    rows, columns, segments, warps = row_tile(width)
    table = codes_table(x1.device, saturates=True) if dtype == HIFLOAT8 else None
    sizes = height, width, segments, launching.bits_of(epsilon)
    settings = types, LARGEST[dtype], segments > 1, epsilon > 2.0**100, rows, columns

    def launch(start: Start, *places: Pointer) -> None:
        matrices = [(place, *layout) for place, layout in zip(places, layouts, strict=True)]
        arguments = *matrices, table.use() if table else 0, *sizes, *settings
        start(quantise_rows, launching.blocks(height, rows), *arguments, num_warps=warps)

    return launching.launch_of(launch, operands)
