"""Reserved addresses, and the pieces of memory that a program maps into them.

A reservation is one block, so a tensor may span several pieces. Its pages are always there, and
only the bookkeeping says which are mapped, so no mistake can end the process.
"""

import bisect
import ctypes
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from foothill.acl import constants as c
from foothill.acl.runtime import blocks, devices, handles, hazards, regions
from foothill.acl.runtime.tasks import Task
from foothill.acl.status import reports
from foothill.core import attributes
from foothill.core.errors import AclError, describe, require

GRANULARITY = 2 << 20


class aclrtPhysicalMemProp(NamedTuple):
    """C's struct, with the two fields of its `location` in place."""

    handleType: int = c.ACL_MEM_HANDLE_TYPE_NONE
    allocationType: int = c.ACL_MEM_ALLOCATION_TYPE_PINNED
    memAttr: int = c.ACL_HBM_MEM_HUGE
    locationId: int = 0
    locationType: int = c.ACL_MEM_LOCATION_TYPE_DEVICE
    reserve: int = 0


@dataclass(eq=False)
class Piece(handles.Resource):
    kind = "physical memory handle"

    size: int
    address: int | None = None  # while it is mapped
    contents: bytes | None = None  # while it is not, if it has been


@dataclass(eq=False)
class Reservation(blocks.Block):
    pieces: dict[int, Piece] = field(default_factory=dict)  # by address
    _starts: list[int] = field(default_factory=list)  # sorted

    @property
    def freed_by(self) -> str:
        return "aclrtReleaseMemAddress"

    def __str__(self) -> str:
        return f"the {self.size}-byte reservation at {self.start:#x}"

    def check_holds(self, name: str, low: int, high: int) -> None:
        super().check_holds(name, low, high)
        place = low
        if piece := self.piece_in(low, low + 1):
            assert piece.address
            place = piece.address
        while place < high and place in self.pieces:
            place += self.pieces[place].size
        if place < high:
            raise AclError(
                f"{name} covers bytes {low - self.start} to {high - self.start} of {self}, where "
                f"byte {place - self.start} is not mapped"
            )

    def piece_in(self, low: int, high: int) -> Piece | None:
        """One that is mapped at any of these addresses."""
        index = bisect.bisect_left(self._starts, high)
        start = self._starts[index - 1] if index else None
        return self.pieces[start] if start and start + self.pieces[start].size > low else None

    def map(self, address: int, piece: Piece) -> None:
        if piece.contents is None:
            blocks.fill_fresh(address, piece.size)
        else:
            ctypes.memmove(address, piece.contents, piece.size)
        piece.address, piece.contents = address, None
        self.pieces[address] = piece
        bisect.insort(self._starts, address)

    def unmap(self, address: int) -> None:
        piece = self.pieces[address]
        if handles.look_up(piece.handle or 0):  # it may be mapped again
            piece.contents = ctypes.string_at(address, piece.size)
        piece.address = None
        del self.pieces[address], self._starts[bisect.bisect_left(self._starts, address)]
        self.native.drop_plans()
        assert self.lease
        self.lease.discard(address, piece.size)


def promised() -> int:
    """The bytes of the pieces that have never been mapped, which take no memory yet."""
    return sum(
        piece.size for piece in handles.every(Piece) if not (piece.address or piece.contents)
    )


def _zero(**arguments: Any) -> None:
    for name, value in arguments.items():
        if attributes.unsigned(name, value):
            raise AclError(f"{name} is {value}; it must be 0")


def _check_prop(prop: Any) -> None:
    handles.require_open()
    require(prop=prop)
    if not isinstance(prop, aclrtPhysicalMemProp):
        raise AclError(f"prop is {describe(prop)}; it must be an aclrtPhysicalMemProp")
    devices.check_device(prop.locationId, "prop's location.id")
    devices.check_memory_attribute(prop.memAttr, "prop's memAttr")
    for name, usual in aclrtPhysicalMemProp._field_defaults.items():
        if name != "memAttr" and (value := getattr(prop, name)) != usual:
            raise AclError(f"prop's {name} is {describe(value)}; it must be {usual}")


def _multiple(name: str, value: Any) -> int:
    if not (size := attributes.unsigned(name, value)) or size % GRANULARITY:
        raise AclError(f"{name} is {size}; it must be a positive multiple of {GRANULARITY}")
    return size


def _reservation(address: Any) -> Reservation:
    handles.require_open()
    require(address=address)
    block = blocks.at(attributes.unsigned("address", address))
    if not (isinstance(block, Reservation) and block.lease):
        raise AclError(f"address ({address:#x}) must lie in a live reservation")
    return block


@reports(0)
def aclrtMemGetAllocationGranularity(
    prop: aclrtPhysicalMemProp | None, option: int
) -> tuple[int, int]:
    _check_prop(prop)
    options = c.ACL_RT_MEM_ALLOC_GRANULARITY_MINIMUM, c.ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED
    if attributes.integer("option", option) not in options:
        raise AclError(f"option is {option}; it must be an aclrtMemGranularityOptions, 0 or 1")
    return GRANULARITY, c.ACL_SUCCESS


@reports(None)
def aclrtReserveMemAddress(
    size: int, alignment: int = 0, wanted: int | None = None, flags: int = 0
) -> tuple[int, int]:
    """`flags` chooses a size of page, which changes nothing here."""
    handles.require_open()
    _zero(alignment=alignment, wanted=wanted or 0)
    if attributes.unsigned("flags", flags) > 1:
        raise AclError(f"flags is {flags}; it must be 0 or 1")
    if not 0 < (size := attributes.unsigned("size", size)) < 2**62:
        raise AclError(f"size is {size}; it must be at least 1, and under 2^62")
    return blocks.reserve(Reservation, size, GRANULARITY).start, c.ACL_SUCCESS


@reports()
def aclrtReleaseMemAddress(address: int) -> int:
    with handles.lock:
        reservation = _reservation(address)
        if address != reservation.start:
            raise AclError(f"address lies inside {reservation}; it must be its start")
        if reservation.pieces:
            raise AclError(f"{reservation} is still mapped at {min(reservation.pieces):#x}")
        blocks.free(reservation)
    return c.ACL_SUCCESS


@reports(None)
def aclrtMallocPhysical(
    size: int, prop: aclrtPhysicalMemProp | None, flags: int = 0
) -> tuple[int, int]:
    _check_prop(prop)
    _zero(flags=flags)
    blocks.check_available(size := _multiple("size", size), promised())
    return handles.publish(Piece(size)), c.ACL_SUCCESS


@reports()
def aclrtFreePhysical(handle: int) -> int:
    """Memory that is mapped lasts until it is unmapped."""
    handles.take("handle", handle, Piece)
    return c.ACL_SUCCESS


@reports()
def aclrtMapMem(address: int, size: int, offset: int, handle: int, flags: int = 0) -> int:
    with handles.lock:
        reservation, piece = _reservation(address), handles.find("handle", handle, Piece)
        _zero(offset=offset, flags=flags)
        if attributes.unsigned("size", size) != piece.size:
            raise AclError(f"size is {size}; it must be all of the handle's {piece.size} bytes")
        if piece.address:
            raise AclError(f"handle is mapped already, at {piece.address:#x}")
        if address % GRANULARITY:
            raise AclError(f"address ({address:#x}) must be a multiple of {GRANULARITY}")
        blocks.Block.check_holds(reservation, "the mapping", address, address + size)
        if other := reservation.piece_in(address, address + size):
            raise AclError(f"the mapping would overlap the one at {other.address:#x}")
        blocks.check_available(size)
        reservation.map(address, piece)
    return c.ACL_SUCCESS


@reports()
def aclrtUnmapMem(address: int) -> int:
    """Like a write, it is refused while work that has not been synchronised uses the piece."""
    with hazards.admitting():
        reservation = _reservation(address)
        if not (piece := reservation.pieces.get(address)):
            raise AclError(f"address ({address:#x}) must be one that aclrtMapMem was given")
        whole = regions.view("the mapping", address, piece.size, blocks.DEVICE, write=True)
        hazards.refuse_races(Task("aclrtUnmapMem", lambda: None, [], [whole]), None)
        reservation.unmap(address)
    return c.ACL_SUCCESS
