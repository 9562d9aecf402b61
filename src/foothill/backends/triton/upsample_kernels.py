"""Both directions of upsampling. A lane gathers a small box, and a program shares a large one."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import triton
import triton.language as tl

from foothill.backends import Spans, lies_channels_last
from foothill.backends.triton import launching
from foothill.backends.triton.formats import load, offset, pointer, program_indices, store
from foothill.backends.triton.launching import Pointer, Start
from foothill.core.operator import Launch
from foothill.core.tensor import Spec

_TILE = 1024
_LARGE_BOX = 256


@triton.jit
def _span(table, index, mask):
    """The first source index and the count. The table interleaves them."""
    pointers = pointer(table, "int32") + 2 * index.to(tl.int64)
    return tl.load(pointers, mask, other=0).to(tl.int64), tl.load(pointers + 1, mask, other=0)


@triton.jit
def _line(volume, batch, d, h, TYPE: tl.constexpr):
    """A volume is (address, batch axes, strides of D, H, W and C)."""
    start = pointer(volume[0], TYPE) + offset(batch, volume[1])
    return start + d.to(tl.int64) * volume[2][0] + h.to(tl.int64) * volume[2][1]


@triton.jit
def _sum_lines(
    corner,
    mask,
    depths,
    heights,
    strides,
    TYPE: tl.constexpr,
    DEPTHS: tl.constexpr,
    HEIGHTS: tl.constexpr,
):
    total = tl.zeros(corner.shape, tl.float64 if TYPE == "float64" else tl.float32)
    for d in range(DEPTHS):
        for h in range(HEIGHTS):
            step = tl.cast(d, tl.int64) * strides[0] + tl.cast(h, tl.int64) * strides[1]
            total += load(corner + step, mask & ((d < depths) & (h < heights))[:, None], TYPE)
    return total


@triton.jit
def resample(
    source, target, tables, sizes, lines, width, doubled_width, strips,
    TYPE: tl.constexpr, LONGEST: tl.constexpr, CHANNELS_LAST: tl.constexpr, HALVES: tl.constexpr,
    COPIES: tl.constexpr, INDEX: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Columns run along C or W."""
    strip = tl.program_id(0) % strips
    rows = (tl.program_id(0) // strips).to(INDEX) * ROWS + tl.arange(0, ROWS)
    columns = program_indices(strip, COLUMNS)
    live, inside = rows < lines, columns < width
    mask, rest = live[:, None] & inside[None, :], rows
    if CHANNELS_LAST:
        w, rest = rest % sizes[2], rest // sizes[2]
        first, terms = _span(tables[2], w, live)
        across = first[:, None] * source[2][2] + columns[None, :] * source[2][3]
        places = w.to(tl.int64)[:, None] * target[2][2] + columns[None, :] * target[2][3]
        terms = terms[:, None]
    else:
        places = columns[None, :] * target[2][2]
        if not HALVES:
            first, terms = _span(tables[2], columns, inside)
            across, terms = first[None, :] * source[2][2], terms[None, :]
    h, d, batch = rest % sizes[1], rest // sizes[1] % sizes[0], rest // sizes[1] // sizes[0]
    top, depths = _span(tables[0], d, live)
    left, heights = _span(tables[1], h, live)
    line = _line(source, batch, top, left, TYPE)
    out = _line(target, batch, d, h, TYPE)

    if COPIES:
        total = tl.load(line[:, None] + across, mask)
    elif HALVES:  # neighbours are loaded together, so that the loads are wide
        pairs = program_indices(strip, 2 * COLUMNS)[None, :]
        corner, both = line[:, None] + pairs * source[2][2], live[:, None] & (pairs < doubled_width)
        sums = _sum_lines(corner, both, depths, heights, source[2], TYPE, LONGEST[0], LONGEST[1])
        even, odd = tl.split(tl.reshape(sums, (ROWS, COLUMNS, 2)))
        total = even + odd
    else:
        total = tl.zeros((ROWS, COLUMNS), tl.float64 if TYPE == "float64" else tl.float32)
        for term in range(LONGEST[2]):
            corner = line[:, None] + across + tl.cast(term, tl.int64) * source[2][2]
            total += _sum_lines(
                corner,
                mask & (term < terms),
                depths,
                heights,
                source[2],
                TYPE,
                LONGEST[0],
                LONGEST[1],
            )
    store(out[:, None] + places, total, mask, TYPE)


@triton.jit
def sum_large_boxes(
    source, target, tables, sizes, channels, strips,
    TYPE: tl.constexpr, HEIGHTS: tl.constexpr, WIDTHS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    """A program takes one box, for a strip of channels, and walks it a patch of lines at a time."""
    c, rest = program_indices(tl.program_id(0) % strips, CHANNELS), tl.program_id(0) // strips
    w, rest = rest % sizes[2], rest // sizes[2]
    h, d, batch = rest % sizes[1], rest // sizes[1] % sizes[0], rest // sizes[1] // sizes[0]
    top, depths = _span(tables[0], d, True)
    left, heights = _span(tables[1], h, True)
    first, widths = _span(tables[2], w, True)
    strides, inside = source[2], c < channels
    corner = _line(source, batch, top, left, TYPE) + first * strides[2] + c * strides[3]
    total = tl.zeros((HEIGHTS, WIDTHS, CHANNELS), tl.float64 if TYPE == "float64" else tl.float32)
    across, down, patch = tl.cdiv(widths, WIDTHS), tl.cdiv(heights, HEIGHTS), 0
    while patch < depths * down * across:
        i = program_indices(patch // across % down, HEIGHTS)[:, None, None]
        j = program_indices(patch % across, WIDTHS)[None, :, None]
        steps = (
            (patch // across // down).to(tl.int64) * strides[0] + i * strides[1] + j * strides[2]
        )
        mask = (i < heights) & (j < widths) & inside[None, None, :]
        total += load(corner[None, None, :] + steps, mask, TYPE)
        patch += 1
    out = _line(target, batch, d, h, TYPE) + w.to(tl.int64) * target[2][2] + c * target[2][3]
    store(out, tl.sum(tl.sum(total, 0), 0), inside, TYPE)


def upsample(source: Spec, target: Spec, spans: Sequence[Spans], copies_bits: bool) -> Launch:
    device, sizes, channels_last = (
        source.device,
        target.shape[2:],
        lies_channels_last(source, target),
    )
    batch, width = ((0,), target.shape[1]) if channels_last else ((0, 1), sizes[2])
    lines = target.size // max(width, 1)

    def volume(spec: Spec) -> tuple[launching.Axes, tuple[int, ...]]:
        strides = (launching.axes(spec, [axis])[1][0] for axis in (2, 3, 4, 1))
        return launching.axes(spec, batch), tuple(strides)

    volumes, counts = (volume(source), volume(target)), [span.end - span.begin for span in spans]
    tables = [
        launching.Table(np.stack([s.begin, n], -1), device)
        for s, n in zip(spans, counts, strict=True)
    ]
    longest = tuple(int(count.max()) for count in counts)
    settings: dict[str, Any] = {
        "TYPE": f"int{8 * source.itemsize}" if copies_bits else source.dtype
    }
    if math.prod(longest) >= _LARGE_BOX:
        channels = width if channels_last else 1
        strip = launching.power_of_two(channels, 32) if channels_last else 1
        widths = launching.power_of_two(longest[2], _TILE // strip)
        heights = min(launching.power_of_two(longest[1], _TILE), _TILE // strip // widths)
        strips = launching.blocks(channels, strip)
        kernel, programs = sum_large_boxes, target.size // channels * strips
        extents: tuple[int, ...] = channels, strips
        settings |= {"HEIGHTS": heights, "WIDTHS": widths, "CHANNELS": strip}
    else:
        halves = not channels_last and np.array_equal(spans[2].end, 2 * np.arange(1, sizes[2] + 1))
        columns = launching.power_of_two(width, 128)
        rows, strips = _TILE // columns, launching.blocks(width, columns)
        kernel, programs = resample, launching.blocks(lines, rows) * strips
        # Triton sees that an argument is a multiple of 16, but not that twice a multiple of 8 is.
        extents = lines, width, 2 * width, strips
        settings |= {
            "LONGEST": longest,
            "CHANNELS_LAST": channels_last,
            "HALVES": halves and not copies_bits,
            "COPIES": copies_bits,
            # A GPU divides 64-bit integers in a long subroutine.
            "INDEX": tl.int32 if lines + rows < 2**31 else tl.int64,
            "ROWS": rows,
            "COLUMNS": columns,
        }

    def launch(start: Start, source_at: Pointer, target_at: Pointer) -> None:
        operands = (source_at, *volumes[0]), (target_at, *volumes[1])
        spans = tuple(table.use() for table in tables)
        start(kernel, programs, *operands, spans, sizes, *extents, **settings)

    return launching.launch_of(launch, (source, target))
