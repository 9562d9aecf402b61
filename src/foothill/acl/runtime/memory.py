"""Allocates and frees device and host memory."""

from foothill.acl import constants as c
from foothill.acl.runtime import blocks, devices, handles, system, virtual_memory
from foothill.acl.status import reports
from foothill.core import attributes
from foothill.core.errors import AclError, require

_POLICIES = c.ACL_MEM_MALLOC_HUGE_FIRST, c.ACL_MEM_MALLOC_HUGE_ONLY, c.ACL_MEM_MALLOC_NORMAL_ONLY


def _allocate(side: str, size: int) -> tuple[int, int]:
    handles.require_open()
    if (size := attributes.unsigned("size", size)) == 0:
        raise AclError("size is 0; it must be at least 1")
    return blocks.allocate(side, size).start, c.ACL_SUCCESS


def _free(function: str, pointer: int) -> int:
    handles.require_open()
    require(pointer=pointer)
    with handles.lock:
        block = blocks.at(address := attributes.unsigned("pointer", pointer))
        if not block:
            raise AclError(f"pointer ({address:#x}) was never allocated, or has been freed already")
        if not block.lease:
            raise AclError(f"pointer lies in {block}, which has been freed already")
        if address != block.start:
            raise AclError(f"pointer lies inside {block}; it must be the block's start")
        if block.freed_by != function:
            raise AclError(f"pointer is {block}; free it with {block.freed_by}")
        blocks.free(block)
    return c.ACL_SUCCESS


@reports(None)
def aclrtMalloc(size: int, policy: int = c.ACL_MEM_MALLOC_HUGE_FIRST) -> tuple[int, int]:
    """Fresh memory reads as NaN. Every policy gives the same."""
    if attributes.integer("policy", policy) not in _POLICIES:
        raise AclError(f"policy is {policy}; it must be an aclrtMemMallocPolicy, from 0 to 2")
    return _allocate(blocks.DEVICE, size)


@reports(None)
def aclrtMallocHost(size: int) -> tuple[int, int]:
    return _allocate(blocks.HOST, size)


@reports()
def aclrtFree(pointer: int) -> int:
    return _free("aclrtFree", pointer)


@reports()
def aclrtFreeHost(pointer: int) -> int:
    return _free("aclrtFreeHost", pointer)


@reports(0, 0)
def aclrtGetMemInfo(attr: int = c.ACL_HBM_MEM) -> tuple[int, int, int]:
    """The host's free and total bytes."""
    handles.require_open()
    devices.check_memory_attribute(attr, "attr")
    total, room = system.total_memory(), system.room_to_map()
    # Programs reserve as many addresses as there are free bytes, and then allocate besides.
    free = min(
        system.free_memory() - virtual_memory.promised(), total if room is None else room // 2
    )
    return max(free, 0), total, c.ACL_SUCCESS
