"""The memory roofline: loops that move bytes and compute nothing."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from foothill import _native
from foothill.bench import timing


class ByteSpan(NamedTuple):
    address: int
    size: int


def _cut(spans: Sequence[ByteSpan], pieces: int) -> list[ByteSpan]:
    return [
        ByteSpan(address + index * (size // pieces), size // pieces)
        for address, size in spans
        for index in range(pieces)
    ]


def _traffic(
    reads: list[ByteSpan], writes: list[ByteSpan], bypass_cache: bool
) -> Callable[[], None]:
    kernel = _native.Traffic([s.size for s in reads], [s.size for s in writes], bypass_cache)
    return functools.partial(kernel, *(span.address for span in reads + writes))


def fastest_loop(
    reads: Sequence[ByteSpan], writes: Sequence[ByteSpan], bypass_cache: bool
) -> Callable[[], None]:
    """The fastest of several loops: processors differ in how many spans they best move at once."""
    # Leave out tiny spans, such as one scale per row: their loop overhead would dominate.
    least = max(span.size for span in (*reads, *writes)) / 1000
    reads, writes = ([span for span in side if span.size > least] for side in (reads, writes))
    loops = [
        _traffic(_cut(reads, pieces), _cut(writes, written_pieces), bypass_cache)
        for pieces, written_pieces in [(1, 1), (2, 1), (4, 1), (2, 2), (4, 4)]
    ]
    seconds = timing.medians({loop: loop for loop in loops}, rounds=3)
    return min(loops, key=seconds.__getitem__)


def memcpy(size: int) -> Callable[[], None]:
    """A threaded copy that reads and writes `size` bytes in all."""
    buffers, kernel = np.ones((2, size // 2), np.uint8), _native.Memcpy(size // 2)
    return lambda: kernel(start := _native.buffer_address(buffers), start + size // 2)
