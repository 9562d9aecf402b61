"""Rotary embedding and its transpose. A lane holds both elements of a pair."""

import math
from collections.abc import Sequence

import triton
import triton.language as tl

from foothill.backends.triton import launching
from foothill.backends.triton.formats import load, place, program_indices, store, tile
from foothill.backends.triton.launching import Pointer, Start
from foothill.core.operator import Launch
from foothill.core.tensor import Spec


@triton.jit
def _neighbours(height, pairs, strips, rows, COLUMNS: tl.constexpr):
    """Both columns of each of the tile's pairs, in order, so that they can be moved together."""
    columns = program_indices(tl.program_id(0) % strips, 2 * COLUMNS)
    return columns, (rows < height)[:, None] & (columns < 2 * pairs)[None, :]


@triton.jit
def _load_pairs(
    matrix, height, pairs, strips,
    TYPE: tl.constexpr, INTERLEAVES: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    rows, columns, mask = tile(height, pairs, strips, ROWS, COLUMNS)
    if INTERLEAVES:
        both, inside = _neighbours(height, pairs, strips, rows, COLUMNS)
        values = load(place(matrix, rows, both, TYPE), inside, TYPE)
        first, second = tl.split(tl.reshape(values, (ROWS, COLUMNS, 2)))
    else:
        first = load(place(matrix, rows, columns, TYPE), mask, TYPE)
        second = load(place(matrix, rows, columns + pairs, TYPE), mask, TYPE)
    return first, second


@triton.jit
def rotate(
    x, cos, sin, y, height, pairs, strips,
    TYPE: tl.constexpr, TABLE: tl.constexpr, INTERLEAVES: tl.constexpr, TRANSPOSES: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    a, b = _load_pairs(x, height, pairs, strips, TYPE, INTERLEAVES, ROWS, COLUMNS)
    cos_a, cos_b = _load_pairs(cos, height, pairs, strips, TABLE, INTERLEAVES, ROWS, COLUMNS)
    sin_a, sin_b = _load_pairs(sin, height, pairs, strips, TABLE, INTERLEAVES, ROWS, COLUMNS)
    first = a * cos_a + b * sin_b if TRANSPOSES else a * cos_a - b * sin_a
    second = b * cos_b - a * sin_a if TRANSPOSES else b * cos_b + a * sin_b
    tl.debug_barrier()  # y may be x, so every thread must have read it
    rows, columns, mask = tile(height, pairs, strips, ROWS, COLUMNS)
    if INTERLEAVES:
        both, inside = _neighbours(height, pairs, strips, rows, COLUMNS)
        values = tl.reshape(tl.join(first, second), (ROWS, 2 * COLUMNS))
        store(place(y, rows, both, TYPE), values, inside, TYPE)
    else:
        store(place(y, rows, columns, TYPE), first, mask, TYPE)
        store(place(y, rows, columns + pairs, TYPE), second, mask, TYPE)


def rotary(operands: Sequence[Spec], interleaves: bool, transposes: bool) -> Launch:
    x, cos, *_ = operands
    layouts = [launching.matrix_axes(spec) for spec in operands]
    height, pairs = math.prod(x.shape[:-1]), x.shape[-1] // 2
    programs, strips, *tiling = launching.tiles(height, pairs)
    settings = x.dtype, cos.dtype, interleaves, transposes, *tiling

    def launch(start: Start, *places: Pointer) -> None:
        matrices = [(place, *layout) for place, layout in zip(places, layouts, strict=True)]
        start(rotate, programs, *matrices, height, pairs, strips, *settings)

    return launching.launch_of(launch, operands)
