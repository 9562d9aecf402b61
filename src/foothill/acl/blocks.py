"""The blocks of device and host memory, and which one an address lies in."""

import bisect
import ctypes
import mmap
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from foothill import _native
from foothill.acl import handles, system
from foothill.errors import AclError

DEVICE, HOST = "device", "host"

# Reads as NaN in every floating-point type but HiFloat8.
_FRESH_BYTE = 0xFF

# This many freed blocks keep their addresses, so that a stale pointer is known for one.
_QUARANTINE_LENGTH = 1024

# Unused room on each side of a block, so that a pointer just outside is still known to be its.
_MARGIN = 64 << 10

# Smaller requests are not worth asking the system about.
_LARGE_BYTES = 16 << 20


class Lease:
    """Queued work holds one, so a freed block keeps its contents until that work is done."""

    def __init__(self, pages: mmap.mmap) -> None:
        self._pages = pages

    def __del__(self, advice: int = mmap.MADV_DONTNEED) -> None:
        self._pages.madvise(advice)


@dataclass(eq=False)
class Block:
    side: str
    start: int
    size: int
    pages: mmap.mmap
    lease: Lease | None  # None once freed
    accesses: dict[Any, Any] = field(default_factory=dict)  # kept by hazards.py

    def __str__(self) -> str:
        return f"the {self.size}-byte {self.side} block at {self.start:#x}"

    def check_holds(self, name: str, low: int, high: int) -> None:
        if not self.lease:
            raise AclError(f"{name} lies in {self}, which has been freed")
        if low < self.start or high > self.start + self.size:
            raise AclError(
                f"{name} covers bytes {low - self.start} to {high - self.start} of {self}; "
                "it must lie within the block"
            )


_starts: list[int] = []  # sorted
_by_start: dict[int, Block] = {}
_quarantine: deque[Block] = deque()


def at(address: int, size: int = 1) -> Block | None:
    """A block that the bytes touch, counting its margins."""
    with handles.lock:
        index = bisect.bisect(_starts, address + size - 1 + _MARGIN)
        block = _by_start[_starts[index - 1]] if index else None
    return block if block and address < block.start + block.size + _MARGIN else None


def on_device(name: str, address: int) -> Block:
    block = at(address)
    if not block or block.side != DEVICE:
        found = f"lies in {block}" if block else f"({address:#x}) is host memory, or none at all"
        raise AclError(f"{name} {found}; it must be device memory, from aclrtMalloc")
    return block


def _shorten_quarantine(length: int) -> None:
    with handles.lock:
        while len(_quarantine) > length:
            start = _quarantine.popleft().start
            del _starts[bisect.bisect(_starts, start) - 1], _by_start[start]


def _map(size: int) -> mmap.mmap:
    try:
        return mmap.mmap(-1, size + 2 * _MARGIN, mmap.MAP_PRIVATE)
    except OSError as failure:
        if not _quarantine:
            raise MemoryError(f"size is {size}; the system refused it: {failure}") from None
    _shorten_quarantine(0)
    return _map(size)


def allocate(side: str, size: int) -> Block:
    if size > _LARGE_BYTES and size > (free := system.free_memory()):
        raise MemoryError(f"size is {size}; only {free} bytes are free")
    pages = _map(size)
    block = Block(side, _native.buffer_address(pages) + _MARGIN, size, pages, Lease(pages))
    _native.advise_huge_pages(block.start, size)
    ctypes.memset(block.start, _FRESH_BYTE, size)
    with handles.lock:
        bisect.insort(_starts, block.start)
        _by_start[block.start] = block
    return block


def free(block: Block) -> None:
    with handles.lock:
        block.lease = None
        block.accesses.clear()
        _quarantine.append(block)
        _shorten_quarantine(_QUARANTINE_LENGTH)


def live() -> list[Block]:
    with handles.lock:
        return [block for block in _by_start.values() if block.lease]
