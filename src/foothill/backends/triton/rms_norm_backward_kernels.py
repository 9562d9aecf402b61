"""RMSNorm's gradients. A program takes a band of rows, and leaves its share of gamma's gradient.

A second launch adds those shares up. Rows too wide for registers are cut into segments, and one
more launch comes first to find their projections.
"""

import math
from collections.abc import Sequence

import torch
import triton
import triton.language as tl

from foothill.backends.triton import launching
from foothill.backends.triton.formats import load, offset, place, pointer, program_indices, store
from foothill.backends.triton.launching import Pointer, Start
from foothill.backends.triton.row_kernels import parameter, row_tile
from foothill.core.operator import Launch
from foothill.core.tensor import Shape, Spec

_TILES_IN_A_BAND = 16
_SUMMED_ROWS, _SUMMED_COLUMNS = 32, 32


@triton.jit
def _read(grad_y, x, rstd, rows, columns, height, width, TYPE: tl.constexpr):
    """The gradient, x_hat, rstd as a column, and the mask."""
    mask = (rows < height)[:, None] & (columns < width)[None, :]
    pointers = pointer(rstd[0], "float32") + offset(rows, rstd[1])
    factor = tl.load(pointers, rows < height, other=0)[:, None]
    x_hat = tl.where(mask, load(place(x, rows, columns, TYPE), mask, TYPE) * factor, 0.0)
    return load(place(grad_y, rows, columns, TYPE), mask, TYPE), x_hat, factor, mask


@triton.jit
def project_wide_rows(
    grad_y, x, gamma, rstd, dots, height, width, segments,
    TYPE: tl.constexpr, GAMMA: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    rows, total, segment = program_indices(tl.program_id(0), 1), tl.zeros((1,), tl.float64), 0
    while segment < segments:
        columns = program_indices(segment, COLUMNS)
        grad, x_hat, _, mask = _read(grad_y, x, rstd, rows, columns, height, width, TYPE)
        total += tl.sum(grad * x_hat * parameter(gamma, columns, mask, GAMMA), 1).to(tl.float64)
        segment += 1
    tl.store(pointer(dots, "float32") + rows, total.to(tl.float32))


@triton.jit(do_not_specialize=["height"])  # or the batch would choose the order of a sum
def take_bands(
    grad_y, x, gamma, rstd, grad_x, dots, shares, height, width, segments,
    TYPE: tl.constexpr, GAMMA: tl.constexpr, SEGMENTED: tl.constexpr, TILES: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    band = tl.cast(tl.program_id(0) // segments, tl.int64)
    columns = program_indices(tl.program_id(0) % segments, COLUMNS)
    inside = tl.broadcast_to((columns < width)[None, :], (ROWS, COLUMNS))
    weight = parameter(gamma, columns, inside, GAMMA)
    sums, block = tl.zeros((ROWS, COLUMNS), tl.float32), band * TILES
    while block < tl.minimum((band + 1) * TILES, tl.cdiv(height, ROWS)):
        rows = program_indices(block, ROWS)
        grad, x_hat, factor, mask = _read(grad_y, x, rstd, rows, columns, height, width, TYPE)
        sums += grad * x_hat
        if SEGMENTED:
            dot = tl.load(pointer(dots, "float32") + rows)
        else:
            dot = tl.sum(grad * x_hat * weight, 1)
        projection = tl.div_rn(dot, tl.full(dot.shape, 0, tl.float32) + width)[:, None]
        result = (grad * weight - x_hat * projection) * factor
        store(place(grad_x, rows, columns, TYPE), result, mask, TYPE)
        block += 1
    tl.store(pointer(shares, "float32") + band * width + columns, tl.sum(sums, 0), columns < width)


@triton.jit
def sum_bands(
    shares, grad_gamma, bands, width, TYPE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    columns = program_indices(tl.program_id(0), COLUMNS)
    total, block = tl.zeros((ROWS, COLUMNS), tl.float64), 0
    while block * ROWS < bands:
        rows = program_indices(block, ROWS)[:, None]
        mask = (rows < bands) & (columns < width)[None, :]
        total += tl.load(
            pointer(shares, "float32") + rows * width + columns[None, :], mask, other=0
        )
        block += 1
    pointers = pointer(grad_gamma[0], TYPE) + offset(columns, grad_gamma[2])
    store(pointers, tl.sum(total, 0).to(tl.float32), columns < width, TYPE)


def rms_norm_backward(operands: Sequence[Spec], row: Shape) -> Launch:
    _, x, gamma, *_ = operands
    layouts = [launching.matrix_axes(spec, len(row)) for spec in operands]
    height, width, types = math.prod(x.shape[: -len(row)]), math.prod(row), (x.dtype, gamma.dtype)
    rows, columns, segments, warps = row_tile(width)
    bands = launching.blocks(height, rows * _TILES_IN_A_BAND) if width else 0

    def launch(start: Start, *places: Pointer) -> None:
        *inputs, grad_x, grad_gamma = [
            (place, *axes) for place, axes in zip(places, layouts, strict=True)
        ]
        sizes, is_segmented = (height, width, segments), segments > 1
        shares = launching.scratch(bands * width, torch.float32, x.device)
        dots = launching.scratch(height, torch.float32, x.device) if is_segmented else 0
        if is_segmented:
            start(
                project_wide_rows, height, *inputs, dots, *sizes, *types, columns, num_warps=warps
            )
        arguments = *inputs, grad_x, dots, shares, *sizes, *types, is_segmented, _TILES_IN_A_BAND
        start(take_bands, bands * segments, *arguments, rows, columns, num_warps=warps)
        programs, tile = launching.blocks(width, _SUMMED_COLUMNS), (_SUMMED_ROWS, _SUMMED_COLUMNS)
        start(sum_bands, programs, shares, grad_gamma, bands, width, gamma.dtype, *tile)

    return launching.launch_of(launch, operands)
