"""Norms in float64, over a fixed tree: whole blocks are summed level by level, and a prefix is
what is left over at each level. So an element's index alone decides when it is added.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl

from foothill.backends.triton import launching
from foothill.backends.triton.formats import offset, pointer, program_indices
from foothill.backends.triton.launching import Pointer, Start
from foothill.core.operator import Launch
from foothill.core.tensor import Spec

_BLOCK = 512
_TILE = 4096


@triton.jit
def _sum(values):
    """Of each row. An infinity wins over a NaN."""
    has_infinity = tl.max((values == float("inf")).to(tl.int32), 1) > 0
    return tl.where(has_infinity, float("inf"), tl.sum(values, 1))


@triton.jit
def _sum_block(level, rows, first, count, SQUARES: tl.constexpr, BLOCK: tl.constexpr):
    """For each row, the sum of `count` elements from `first`."""
    lanes = tl.arange(0, BLOCK)[None, :]
    line = pointer(level[0], "float32" if SQUARES else "float64") + offset(rows, level[1])
    pointers = line[:, None] + offset(first[:, None] + lanes, level[2])
    values = tl.load(pointers, lanes < count[:, None], other=0).to(tl.float64)
    return _sum(values * values if SQUARES else values)


@triton.jit(do_not_specialize=["total"])
def sum_blocks(
    level, sums, total, per_row, SQUARES: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr
):
    blocks = program_indices(tl.program_id(0), ROWS)
    count = (blocks < total).to(tl.int32) * BLOCK
    result = _sum_block(level, blocks // per_row, blocks % per_row * BLOCK, count, SQUARES, BLOCK)
    tl.store(pointer(sums, "float64") + blocks, result, blocks < total)


@triton.jit(do_not_specialize=["total"])
def finish(
    levels,
    n,
    out,
    total,
    length,
    N: tl.constexpr,
    SIGNED: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """With a type N, each entry is a prefix of one row. Without, it is a whole row."""
    entries = program_indices(tl.program_id(0), ROWS)
    live = entries < total
    if N == "":
        rows, ends = entries, entries * 0 + length
    else:
        given = tl.load(pointer(n[0], N) + offset(entries, n[1]), live, other=0)
        rows, ends = entries * 0, given.to(tl.int64)
        if not SIGNED:  # one that reads as negative is a large one
            BITS: tl.constexpr = given.dtype.primitive_bitwidth
            ends = tl.where(ends < 0, ends + (1 << BITS) if BITS < 64 else length + 1, ends)
        ends = tl.maximum(ends, 1)
    fits = ends <= length
    ends = tl.where(live & fits, ends, 0)
    squares = tl.zeros((ROWS,), tl.float64)
    for depth in tl.static_range(len(levels)):
        # The top level is one block, which may be full.
        first = ends * 0 if depth == len(levels) - 1 else ends // BLOCK * BLOCK
        part = _sum_block(levels[depth], rows, first, ends - first, depth == 0, BLOCK)
        squares = part if depth == 0 else _sum(tl.join(squares, part))
        ends = ends // BLOCK
    result = tl.where(fits, tl.sqrt(squares), float("nan")).to(tl.float32)
    tl.store(pointer(out[0], "float32") + offset(entries, out[1]), result, live)


def _norms(a: Spec, n: Spec | None, out: Spec) -> Launch:
    height, length, device = math.prod(a.shape[:-1]), a.shape[-1], a.device
    layout, results = launching.matrix_axes(a), launching.matrix_axes(out, 0)[0]
    lengths = launching.axes(n, range(n.rank)) if n else ((1,), (0,))
    kind = (f"int{8 * n.itemsize}", n.dtype.startswith("int")) if n else ("", True)
    # Narrow rows get a narrow block, and many of them share a program.
    block = launching.power_of_two(length, _BLOCK)
    is_one_block = not n and length <= block
    tile = {"ROWS": min(_TILE // block, 512), "BLOCK": block}

    def launch(start: Start, a_at: Pointer, n_at: Pointer, out_at: Pointer) -> None:
        levels: list[Any] = [(a_at, *layout)]
        width = 0 if is_one_block else length
        while width := width // block:
            sums = launching.scratch(height * width, torch.float64, device)
            arguments = levels[-1], sums, height * width, width, len(levels) == 1
            programs = launching.blocks(height * width, tile["ROWS"])
            start(sum_blocks, programs, *arguments, **tile)
            levels.append((sums, ((height,), (width,)), ((width,), (1,))))
        operands = tuple(levels), (n_at, lengths), (out_at, results)
        programs = launching.blocks(out.size, tile["ROWS"])
        start(finish, programs, *operands, out.size, length, *kind, **tile)

    return launching.launch_of(launch, (a, n, out))


def norm(a: Spec, out: Spec) -> Launch:
    return _norms(a, None, out)


def prefix_norms(a: Spec, n: Spec, out: Spec) -> Launch:
    """An entry past the end gives NaN, since refusing it would stall the stream."""
    return _norms(a, n, out)
