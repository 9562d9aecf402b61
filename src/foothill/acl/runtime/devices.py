"""The runtime's life, its one device and that device's contexts."""

import atexit
import contextlib
import os
import threading
from typing import Any

from foothill.acl.constants import ACL_SUCCESS
from foothill.acl.runtime import blocks, handles, queues
from foothill.acl.status import LateFailure, reports, tell
from foothill.core import attributes
from foothill.core.errors import AclError, describe

_DEVICE = 0


class Context(handles.Resource):
    kind = "context"


class _DefaultContext(Context):
    """Lives until each aclrtSetDevice has had its aclrtResetDevice."""

    users = 0


_thread = threading.local()


@reports()
def aclInit(config: str | os.PathLike[str] | None = None) -> int:
    """A configuration file must exist, but nothing in it applies."""
    if config and not (isinstance(config, str | os.PathLike) and os.path.isfile(config)):
        raise AclError(f"config is {describe(config)}; it must be null or the path of a file")
    handles.open_table()
    return ACL_SUCCESS


@reports()
def aclFinalize() -> int:
    """Finishes queued work and releases everything. What was left goes to standard error."""
    handles.require_open()
    remarks = []
    try:
        queues.synchronise_all()
    except LateFailure as failure:
        remarks.append(f"never reported: {failure}")
    with handles.lock:
        for stream in handles.every(queues.Stream):
            stream.end_thread()
        for context in handles.every(_DefaultContext):
            handles.withdraw(context)
        for kind, count in handles.close_table().items():
            remarks.append(f"leaked {count} {kind}{'s' * (count > 1)}")
        for side in (blocks.DEVICE, blocks.HOST):
            if left := [block for block in blocks.live() if block.side == side]:
                size, count = sum(block.size for block in left), len(left)
                remarks.append(f"leaked {size} bytes in {count} {side} block{'s' * (count > 1)}")
            for block in left:
                blocks.free(block)
    for remark in remarks:
        tell(f"aclFinalize: {remark}")
    return ACL_SUCCESS


@atexit.register
def _finish_queued_work() -> None:
    """A Python program's exit would pull arrays from under a running kernel."""
    with contextlib.suppress(LateFailure):
        queues.synchronise_all()


def _check_device(device: Any) -> None:
    handles.require_open()
    if attributes.integer("device", device) != _DEVICE:
        raise AclError(f"device is {device}; there is one device, {_DEVICE}")


def _current() -> Context:
    """A thread that has chosen none shares the default one."""
    handles.require_open()
    chosen: Context | None = getattr(_thread, "context", None)
    if chosen and chosen in handles.every(Context):
        return chosen
    if not (defaults := handles.every(_DefaultContext)):
        raise AclError("this thread has no context; call aclrtSetDevice or aclrtCreateContext")
    return defaults[0]


@reports(0)
def aclrtGetDeviceCount() -> tuple[int, int]:
    handles.require_open()
    return 1, ACL_SUCCESS


@reports()
def aclrtSetDevice(device: int) -> int:
    with handles.lock:
        _check_device(device)
        if not handles.every(_DefaultContext):
            handles.publish(_DefaultContext())
        (_thread.context,) = handles.every(_DefaultContext)
        _thread.context.users += 1
    return ACL_SUCCESS


@reports()
def aclrtResetDevice(device: int) -> int:
    """The last reset synchronises the device. Streams and memory stay valid."""
    _check_device(device)
    if all(context.users == 1 for context in handles.every(_DefaultContext)):
        queues.wait_interruptibly(queues.all_work())
    with handles.lock:
        for context in handles.every(_DefaultContext):
            context.users -= 1
            if context.users:
                return ACL_SUCCESS
            handles.withdraw(context)
    queues.settle(queues.all_work())
    return ACL_SUCCESS


@reports(None)
def aclrtGetDevice() -> tuple[int, int]:
    _current()
    return _DEVICE, ACL_SUCCESS


@reports()
def aclrtSynchronizeDevice() -> int:
    handles.require_open()
    queues.synchronise_all()
    return ACL_SUCCESS


@reports(None)
def aclrtCreateContext(device: int) -> tuple[int, int]:
    """The new context becomes this thread's."""
    _check_device(device)
    handle = handles.publish(context := Context())
    _thread.context = context
    return handle, ACL_SUCCESS


@reports()
def aclrtSetCurrentContext(context: int) -> int:
    _thread.context = handles.find("context", context, Context)
    return ACL_SUCCESS


@reports(None)
def aclrtGetCurrentContext() -> tuple[int | None, int]:
    return _current().handle, ACL_SUCCESS


@reports()
def aclrtDestroyContext(context: int) -> int:
    if isinstance(handles.find("context", context, Context), _DefaultContext):
        raise AclError("context is the default one; only aclrtResetDevice ends it")
    handles.take("context", context, Context)
    return ACL_SUCCESS
