"""The blocks of device and host memory, and which one an address lies in."""

import bisect
import ctypes
import mmap
from collections import deque
from dataclasses import dataclass, field
from typing import TypeVar

from foothill import _native
from foothill.acl.runtime import handles, system
from foothill.acl.runtime.histories import History
from foothill.core.errors import AclError

DEVICE, HOST = "device", "host"

# Reads as NaN in every floating-point type but HiFloat8.
_FRESH_BYTE = 0xFF

# This many freed blocks keep their addresses, so that a stale pointer is recognised.
_QUARANTINE_LENGTH = 1024

# Those addresses count against `ulimit -v` and `ulimit -d`. Under either, freed blocks may take
# only this share of the room that the process would otherwise have left.
_QUARANTINE_SHARE = 1 / 16

# Reservations are as large as all free memory, and a process has only 2^47 addresses or fewer.
_QUARANTINE_BYTES = 2**38

# Unused room on each side of a block, so that a message can name the block that a pointer missed.
_MARGIN = 64 << 10

# Only a request above this size is checked against the free memory, which is slow to read.
_LARGE_BYTES = 16 << 20

_MAP_NORESERVE = 0x4000  # the mmap module has it only from Python 3.13


class Lease:
    """Queued work holds one, so a freed block keeps its contents until that work is done."""

    def __init__(self, pages: mmap.mmap) -> None:
        self.pages = pages

    def __del__(self, advice: int = mmap.MADV_DONTNEED) -> None:
        self.pages.madvise(advice)

    def discard(self, address: int, size: int) -> None:
        self.pages.madvise(mmap.MADV_DONTNEED, address - _native.buffer_address(self.pages), size)


@dataclass(eq=False)
class Block:
    side: str
    start: int
    size: int
    lease: Lease | None  # None once freed
    # These three are kept by hazards.py.
    history: History = field(default_factory=History)
    plan_history: History = field(default_factory=History)
    native: _native.acl.Block = field(default_factory=_native.acl.Block)

    @property
    def freed_by(self) -> str:
        return "aclrtFree" if self.side == DEVICE else "aclrtFreeHost"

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


AnyBlock = TypeVar("AnyBlock", bound=Block)

# Freed blocks share these, since no work is admitted to one.
_NO_HISTORY, _NEVER_USED = History(), _native.acl.Block()

_starts: list[int] = []  # sorted
_by_start: dict[int, Block] = {}

# The start and the mapping of each freed block that keeps its addresses, oldest first. A Block has
# no mapping of its own, since a descriptor may refer to it for ever.
_quarantine: deque[tuple[int, mmap.mmap]] = deque()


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


def _forget(start: int, pages: mmap.mmap) -> int:
    """Returns the size of the mapping, which goes back to the system when no work has a lease."""
    del _starts[bisect.bisect(_starts, start) - 1], _by_start[start]
    return len(pages)


def _shorten_quarantine(length: int) -> None:
    with handles.lock:
        while len(_quarantine) > length:
            _forget(*_quarantine.popleft())


def _fit_quarantine_to_limits() -> None:
    """The caller holds the lock."""
    if not _quarantine or (room := system.room_to_map()) is None:
        return
    held = sum(len(pages) for _, pages in _quarantine)
    allowed = max(room + held, 0) * _QUARANTINE_SHARE
    # A block that could never fit goes alone, without pushing out the older ones.
    if len(_quarantine[-1][1]) > allowed:
        held -= _forget(*_quarantine.pop())
    while held > allowed:
        held -= _forget(*_quarantine.popleft())


def _map(size: int, flags: int) -> mmap.mmap:
    try:
        return mmap.mmap(-1, size + 2 * _MARGIN, mmap.MAP_PRIVATE | flags)
    except OSError as failure:
        if not _quarantine:
            raise MemoryError(f"size is {size}; the system refused it: {failure}") from None
    _shorten_quarantine(0)
    return _map(size, flags)


def _register(block: AnyBlock) -> AnyBlock:
    with handles.lock:
        bisect.insort(_starts, block.start)
        _by_start[block.start] = block
        _fit_quarantine_to_limits()
    return block


def check_available(size: int, promised: int = 0) -> None:
    if size + promised > _LARGE_BYTES and size > (free := system.free_memory() - promised):
        raise MemoryError(f"size is {size}; only {max(free, 0)} bytes are free")


def fill_fresh(address: int, size: int) -> None:
    _native.advise_huge_pages(address, size)
    ctypes.memset(address, _FRESH_BYTE, size)


def allocate(side: str, size: int) -> Block:
    check_available(size)
    pages = _map(size, 0)
    fill_fresh(start := _native.buffer_address(pages) + _MARGIN, size)
    return _register(Block(side, start, size, Lease(pages)))


def reserve(kind: type[AnyBlock], size: int, alignment: int) -> AnyBlock:
    """Device addresses, which take no memory yet."""
    pages = _map(size + alignment, _MAP_NORESERVE)
    start = _native.buffer_address(pages) + _MARGIN
    return _register(kind(DEVICE, start + -start % alignment, size, Lease(pages)))


def free(block: Block) -> None:
    with handles.lock:
        assert block.lease
        _quarantine.append((block.start, block.lease.pages))
        block.native.drop_plans()
        block.lease, block.native = None, _NEVER_USED
        block.history = block.plan_history = _NO_HISTORY
        _shorten_quarantine(_QUARANTINE_LENGTH)
        if block.size > _LARGE_BYTES:
            while sum(len(pages) for _, pages in _quarantine) > _QUARANTINE_BYTES:
                _forget(*_quarantine.popleft())
        _fit_quarantine_to_limits()


def live() -> list[Block]:
    with handles.lock:
        return [block for block in _by_start.values() if block.lease]
