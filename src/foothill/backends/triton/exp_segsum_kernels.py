"""The segment sum. A program walks one strip of one matrix's columns, with their running sums."""

import torch
import triton
import triton.language as tl

from foothill.backends.triton import launching
from foothill.backends.triton.formats import (
    from_bits,
    load,
    offset,
    place,
    pointer,
    program_indices,
    store,
)
from foothill.backends.triton.launching import Pointer, Start
from foothill.core.operator import Launch
from foothill.core.tensor import Spec

# Long matrices come in small batches, so they are cut into narrow strips to fill the device.
_WIDEST_WHOLE, _STRIP_BYTES = 256, 128
_TILE = 2048


@triton.jit
def _exp(x):
    """2^n * e^r with |r| <= ln(2) / 2. Only the split needs float64."""
    LN2: tl.constexpr = 0.6931471805599453
    bounded = tl.where(x < -110, -110, tl.where(x > 100, 100, x))
    n = tl.floor(bounded.to(tl.float32) * (1 / LN2) + 0.5)
    r = (bounded - n.to(tl.float64) * tl.full((), LN2, tl.float64)).to(tl.float32)
    tail = (((r * (1 / 5040) + 1 / 720) * r + 1 / 120) * r + 1 / 24) * r + 1 / 6
    # In two halves, since 2^n itself may be beyond float32.
    half = n.to(tl.int32) >> 1
    first, second = from_bits((half + 127) << 23), from_bits((n.to(tl.int32) - half + 127) << 23)
    return (1 + (r + r * r * (0.5 + r * tail))) * first * second


@triton.jit
def forward(x, out, length, strips, TYPE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    matrix = tl.program_id(0).to(tl.int64) // strips
    j = program_indices(tl.program_id(0) % strips, COLUMNS)
    line = pointer(x[0], TYPE) + offset(matrix, x[1])
    sums, top = tl.zeros((COLUMNS,), tl.float64), 0
    while top < length:
        i = top + tl.arange(0, ROWS)
        values = load(line + offset(i, x[2]), i < length, TYPE).to(tl.float64)
        terms = tl.where(j[None, :] < i[:, None], values[:, None], 0.0)
        result = tl.where(j[None, :] <= i[:, None], _exp(sums[None, :] + tl.cumsum(terms, 0)), 0.0)
        mask = (i < length)[:, None] & (j < length)[None, :]
        store(place(out, matrix * length + i, j, TYPE), result, mask, TYPE)
        sums += tl.sum(terms, 0)
        top += ROWS


@triton.jit
def backward(
    grad, output, result, length, strips,
    TYPE: tl.constexpr, RESULT: tl.constexpr, VECTOR: tl.constexpr, ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):  # fmt: skip
    """From the bottom row up. `result` has a row for each strip of each matrix."""
    matrix, strip = tl.program_id(0).to(tl.int64) // strips, tl.program_id(0) % strips
    j = program_indices(strip, COLUMNS)
    line = pointer(result[0], RESULT) + offset(tl.program_id(0), result[1])
    sums, end = tl.zeros((COLUMNS,), tl.float32), tl.cast(length, tl.int32)
    while end > strip * COLUMNS:
        i = end - 1 - tl.arange(0, ROWS)
        below = j[None, :] < i[:, None]
        # A load that straddles the diagonal stays whole, and so stays wide.
        mask = ((j // VECTOR * VECTOR)[None, :] < i[:, None]) & (j < length)[None, :]
        rows = matrix * length + tl.maximum(i, 0)
        terms = load(place(grad, rows, j, TYPE), mask, TYPE) * load(
            place(output, rows, j, TYPE), mask, TYPE
        )
        terms = tl.where(below, terms, 0.0)
        totals = tl.sum(tl.where(below, sums[None, :] + tl.cumsum(terms, 0), 0.0), 1)
        store(line + offset(tl.maximum(i, 0), result[2]), totals, i >= 0, RESULT)
        sums += tl.sum(terms, 0)
        end -= ROWS


@triton.jit
def join_strips(partial, result, length, strips, TYPE: tl.constexpr, COLUMNS: tl.constexpr):
    """Entry k draws only on the strips that start at or before it."""
    matrix, own = tl.program_id(0).to(tl.int64) // strips, tl.program_id(0) % strips
    k = program_indices(own, COLUMNS)
    total, strip = tl.zeros((COLUMNS,), tl.float32), 0
    while strip <= own:
        total += tl.load(
            pointer(partial, "float32") + (matrix * strips + strip) * length + k, k < length
        )
        strip += 1
    line = pointer(result[0], TYPE) + offset(matrix, result[1])
    store(line + offset(k, result[2]), total, k < length, TYPE)


def _tiling(vectors: Spec) -> tuple[int, int, int, int]:
    """The length, the columns of a strip, the strips of a matrix, and the programs."""
    length = vectors.shape[-1]
    most = _WIDEST_WHOLE if length <= _WIDEST_WHOLE else _STRIP_BYTES // vectors.itemsize
    columns = launching.power_of_two(length, most)
    strips = launching.blocks(length, columns)
    return length, columns, strips, vectors.size // max(length, 1) * strips


def exp_segsum(x: Spec, out: Spec) -> Launch:
    length, columns, strips, programs = _tiling(x)
    source, target = launching.matrix_axes(x), launching.matrix_axes(out)
    settings = {"TYPE": x.dtype, "ROWS": min(_TILE // 2 // columns, columns), "COLUMNS": columns}

    def launch(start: Start, x_at: Pointer, out_at: Pointer) -> None:
        operands = (x_at, *source), (out_at, *target)
        start(forward, programs, *operands, length, strips, **settings)

    return launching.launch_of(launch, (x, out))


def exp_segsum_backward(grad_output: Spec, output: Spec, grad_input: Spec) -> Launch:
    (length, columns, strips, programs), device = _tiling(grad_input), output.device
    layouts = [launching.matrix_axes(spec) for spec in (grad_output, output, grad_input)]
    settings = {"TYPE": output.dtype, "COLUMNS": columns}
    vector, height = 16 // output.itemsize, min(_TILE // columns, columns)
    # A small tile gets fewer warps, so that each thread still loads a whole vector.
    warps = min(max(height * columns // (32 * vector), 1), 4)
    tile = {"VECTOR": vector, "ROWS": height, "num_warps": warps, **settings}

    def launch(start: Start, *addresses: Pointer) -> None:
        *inputs, result = [(a, *layout) for a, layout in zip(addresses, layouts, strict=True)]
        if strips <= 1:
            start(
                backward,
                programs,
                *inputs,
                result,
                length,
                strips,
                RESULT=output.dtype,
                **tile,
            )
            return
        partial = launching.scratch(programs * length, torch.float32, device)
        rows = partial, ((programs,), (length,)), ((length,), (1,))
        start(backward, programs, *inputs, rows, length, strips, RESULT="float32", **tile)
        start(join_strips, programs, rows[0], result, length, strips, **settings)

    return launching.launch_of(launch, (grad_output, output, grad_input))
