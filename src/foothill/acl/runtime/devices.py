"""The runtime's life, its one device and that device's contexts."""

import atexit
import contextlib
import os
import threading
from typing import Any

from foothill.acl.constants import ACL_HBM_MEM, ACL_HBM_MEM_HUGE, ACL_SUCCESS
from foothill.acl.runtime import blocks, handles, queues
from foothill.acl.status import LateFailure, fails_with, reports, tell
from foothill.core import attributes, limits
from foothill.core.chips import CHIPS
from foothill.core.errors import AclError, describe, listing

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


def _counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'s' * (count > 1)}"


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
        for kind, count in sorted(handles.close_table().items()):
            remarks.append(f"leaked {_counted(count, kind)}")
        left = blocks.live()
        for side in (blocks.DEVICE, blocks.HOST):
            if sizes := [b.size for b in left if b.side == side and type(b) is blocks.Block]:
                counted = _counted(len(sizes), f"{side} block")
                remarks.append(f"leaked {sum(sizes)} bytes in {counted}")
        if reservations := sum(type(block) is not blocks.Block for block in left):
            remarks.append(f"leaked {_counted(reservations, 'reservation')}")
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


def check_device(device: Any, name: str = "device") -> None:
    handles.require_open()
    if attributes.integer(name, device) != _DEVICE:
        raise AclError(f"{name} is {device}; there is one device, {_DEVICE}")


def check_memory_attribute(attribute: Any, name: str) -> None:
    if attributes.integer(name, attribute) not in (ACL_HBM_MEM, ACL_HBM_MEM_HUGE):
        raise AclError(f"{name} is {attribute}; it must be ACL_HBM_MEM or ACL_HBM_MEM_HUGE")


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
        check_device(device)
        if not handles.every(_DefaultContext):
            handles.publish(_DefaultContext())
        (_thread.context,) = handles.every(_DefaultContext)
        _thread.context.users += 1
    return ACL_SUCCESS


@reports()
def aclrtResetDevice(device: int) -> int:
    """The last reset synchronises the device. Streams and memory stay valid."""
    check_device(device)
    if all(context.users == 1 for context in handles.every(_DefaultContext)):
        queues.refuse_captures()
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
    queues.refuse_captures()
    queues.synchronise_all()
    return ACL_SUCCESS


@fails_with("")
def aclrtGetSocName() -> str:
    """The chip of the product in force, or of a2 if none is chosen."""
    product = limits.product_in_force(on_device=True)
    assert product is not None
    if product.name not in CHIPS:
        raise AclError(f"the product is {product.name}; only {listing(CHIPS, 'and')} name a chip")
    return CHIPS[product.name].name


@reports(0)
def aclrtDeviceCanAccessPeer(device: int, peer: int) -> tuple[int, int]:
    """A device is not its own peer, so the answer is 0."""
    check_device(device)
    check_device(peer, "peer")
    return 0, ACL_SUCCESS


@reports()
def aclrtDeviceEnablePeerAccess(peer: int, flags: int = 0) -> int:
    check_device(peer, "peer")
    raise AclError(f"peer is {peer}, the current device; it must be another, and there is none")


@reports(None)
def aclrtCreateContext(device: int) -> tuple[int, int]:
    """The new context becomes this thread's."""
    check_device(device)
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
