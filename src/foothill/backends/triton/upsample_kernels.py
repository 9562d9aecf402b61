"""Both directions of upsampling. Each lane is one target element, and gathers its own box."""

from collections.abc import Sequence

import numpy as np
import triton
import triton.language as tl

from foothill.backends import Spans, lies_channels_last
from foothill.backends.triton import launching
from foothill.backends.triton.formats import load, offset, pointer, program_indices, store
from foothill.backends.triton.launching import Pointer, takes_pointers
from foothill.core.operator import Launch
from foothill.core.tensor import Spec

_TILE = 1024


@triton.jit
def _span(table, index, mask):
    """The first source index and the count. The table interleaves them."""
    pointers = pointer(table, "int32") + 2 * index
    return tl.load(pointers, mask, other=0).to(tl.int64), tl.load(pointers + 1, mask, other=0)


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
    source, target, tables, sizes, lines, width, strips,
    TYPE: tl.constexpr, LONGEST: tl.constexpr, CHANNELS_LAST: tl.constexpr, HALVES: tl.constexpr,
    COPIES: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """A volume is (address, batch axes, strides of D, H, W and C). Columns run along C or W."""
    strip = tl.program_id(0) % strips
    rows, columns = (
        program_indices(tl.program_id(0) // strips, ROWS),
        program_indices(strip, COLUMNS),
    )
    live, inside = rows < lines, columns < width
    mask, rest = live[:, None] & inside[None, :], rows
    if CHANNELS_LAST:
        w, rest = rest % sizes[2], rest // sizes[2]
        first, terms = _span(tables[2], w, live)
        across = first[:, None] * source[2][2] + columns[None, :] * source[2][3]
        places = w[:, None] * target[2][2] + columns[None, :] * target[2][3]
        terms = terms[:, None]
    else:
        places = columns[None, :] * target[2][2]
        if not HALVES:
            first, terms = _span(tables[2], columns, inside)
            across, terms = first[None, :] * source[2][2], terms[None, :]
    h, d, batch = rest % sizes[1], rest // sizes[1] % sizes[0], rest // sizes[1] // sizes[0]
    top, depths = _span(tables[0], d, live)
    left, heights = _span(tables[1], h, live)
    line = (
        pointer(source[0], TYPE)
        + offset(batch, source[1])
        + top * source[2][0]
        + left * source[2][1]
    )
    out = pointer(target[0], TYPE) + offset(batch, target[1]) + d * target[2][0] + h * target[2][1]

    if COPIES:
        total = tl.load(line[:, None] + across, mask)
    elif HALVES:  # neighbours are loaded together, so that the loads are wide
        pairs = program_indices(strip, 2 * COLUMNS)[None, :]
        corner, both = line[:, None] + pairs * source[2][2], live[:, None] & (pairs < 2 * width)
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

    volumes, counts = (volume(source), volume(target)), [each.end - each.begin for each in spans]
    tables = [
        launching.Table(np.stack([s.begin, n], -1), device)
        for s, n in zip(spans, counts, strict=True)
    ]
    halves = not channels_last and np.array_equal(spans[2].end, 2 * np.arange(1, sizes[2] + 1))
    columns = launching.power_of_two(width, 128)
    rows, strips = _TILE // columns, launching.blocks(width, columns)
    settings = {
        "TYPE": f"int{8 * source.itemsize}" if copies_bits else source.dtype,
        "LONGEST": tuple(int(each.max()) for each in counts),
        "CHANNELS_LAST": channels_last,
        "HALVES": halves and not copies_bits,
        "COPIES": copies_bits,
        "ROWS": rows,
        "COLUMNS": columns,
    }

    @takes_pointers
    def launch(source_at: Pointer, target_at: Pointer) -> None:
        operands = (source_at, *volumes[0]), (target_at, *volumes[1])
        arguments = *operands, tuple(t.use() for t in tables), sizes, lines, width, strips
        launching.start(
            resample, launching.blocks(lines, rows) * strips, device, *arguments, **settings
        )

    return Launch(launch, (source, target))
