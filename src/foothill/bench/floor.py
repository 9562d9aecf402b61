"""Loops that move bytes and compute nothing: what memory allows."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from foothill import _native
from foothill.bench import timing


class Stream(NamedTuple):
    address: int
    size: int


def _cut(streams: Sequence[Stream], pieces: int) -> list[Stream]:
    return [
        Stream(address + index * (size // pieces), size // pieces)
        for address, size in streams
        for index in range(pieces)
    ]


def _traffic(reads: list[Stream], writes: list[Stream], bypass_cache: bool) -> Callable[[], None]:
    kernel = _native.Traffic([s.size for s in reads], [s.size for s in writes], bypass_cache)
    return functools.partial(kernel, *(stream.address for stream in reads + writes))


def floor(
    reads: Sequence[Stream], writes: Sequence[Stream], bypass_cache: bool
) -> Callable[[], None]:
    """The fastest of several loops: processors differ in how many streams suit them."""
    # A stream of one number for each row would cost more in turns of the loop than in bytes.
    least = max(stream.size for stream in (*reads, *writes)) / 1000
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
