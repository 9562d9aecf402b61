"""Copies and fills. From Python, an array may stand for host memory."""

import ctypes
from typing import Any

from foothill.acl import constants as c
from foothill.acl.runtime import handles, hazards, queues, regions
from foothill.acl.runtime.blocks import DEVICE, HOST
from foothill.acl.runtime.tasks import Task
from foothill.acl.status import reports
from foothill.core import attributes, tensor
from foothill.core.errors import AclError

# Whether the source and the destination are in host or device memory.
_SIDES = {
    c.ACL_MEMCPY_HOST_TO_HOST: (HOST, HOST),
    c.ACL_MEMCPY_HOST_TO_DEVICE: (HOST, DEVICE),
    c.ACL_MEMCPY_DEVICE_TO_HOST: (DEVICE, HOST),
    c.ACL_MEMCPY_DEVICE_TO_DEVICE: (DEVICE, DEVICE),
}


def _checked_count(count: Any, limit_name: str, limit: Any, stream: Any) -> int:
    handles.require_open()
    if stream is not None:
        handles.find("stream", stream, queues.Stream)
    size = attributes.unsigned("count", count)
    if size > attributes.unsigned(limit_name, limit):
        raise AclError(f"count is {count}; it must not exceed {limit_name}, {limit}")
    return size


def _copy(function: str, dst: Any, limit: Any, src: Any, count: Any, kind: Any, stream: Any) -> int:
    size = _checked_count(count, "destMax", limit, stream)
    if (kind := attributes.integer("kind", kind)) not in _SIDES:
        raise AclError(f"kind is {kind}; it must be an aclrtMemcpyKind, from 0 to 3")
    if kind == c.ACL_MEMCPY_HOST_TO_DEVICE and stream is None:
        queues.refuse_captures(of_this_thread=True)
    if size:
        source = regions.view("src", src, size, _SIDES[kind][0], write=False)
        target = regions.view("dst", dst, size, _SIDES[kind][1], write=True)

        def work() -> None:
            ctypes.memmove(target.address, source.address, size)
            tensor.mark_written(target)

        hazards.admit(Task(function, work, [source], [target]), stream)()
    return c.ACL_SUCCESS


def _fill(function: str, pointer: Any, limit: Any, value: Any, count: Any, stream: Any) -> int:
    size = _checked_count(count, "maxCount", limit, stream)
    byte = attributes.integer("value", value) & 0xFF
    if size:
        target = regions.view("pointer", pointer, size, None, write=True)

        def work() -> None:
            ctypes.memset(target.address, byte, size)
            tensor.mark_written(target)

        hazards.admit(Task(function, work, [], [target]), stream)()
    return c.ACL_SUCCESS


@reports()
def aclrtMemcpy(dst: Any, destMax: int, src: Any, count: int, kind: int) -> int:
    return _copy("aclrtMemcpy", dst, destMax, src, count, kind, None)


@reports()
def aclrtMemcpyAsync(
    dst: Any, destMax: int, src: Any, count: int, kind: int, stream: int | None
) -> int:
    return _copy("aclrtMemcpyAsync", dst, destMax, src, count, kind, stream)


@reports()
def aclrtMemset(pointer: Any, maxCount: int, value: int, count: int) -> int:
    return _fill("aclrtMemset", pointer, maxCount, value, count, None)


@reports()
def aclrtMemsetAsync(
    pointer: Any, maxCount: int, value: int, count: int, stream: int | None
) -> int:
    return _fill("aclrtMemsetAsync", pointer, maxCount, value, count, stream)
