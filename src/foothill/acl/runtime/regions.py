"""Runs of bytes that a caller names by an address or an array, checked before they are touched."""

from typing import Any

import numpy as np

from foothill.acl.runtime import blocks, system
from foothill.core import attributes, tensor
from foothill.core.dtypes import SIZES, UINT8
from foothill.core.errors import AclError, require
from foothill.core.tensor import Spec, View


def is_address(argument: Any) -> bool:
    return isinstance(argument, int | np.integer)


def view(name: str, argument: Any, size: int, side: str | None, write: bool) -> View:
    """`side` is None for a block of either. The owner is None for memory that is the program's."""
    require(**{name: argument})
    spec = Spec(name, UINT8, (size,), (1,))
    if not is_address(argument):
        if side == blocks.DEVICE:
            raise AclError(f"{name} is not an address; it must be device memory, from aclrtMalloc")
        return _of_array(spec, argument, write)
    address = attributes.unsigned(name, argument)
    block = (
        blocks.on_device(name, address)
        if side == blocks.DEVICE
        else blocks.at(address) or blocks.at(address, size)
    )
    if not block and not side:
        raise AclError(f"{name} ({address:#x}) must come from aclrtMalloc or aclrtMallocHost")
    if not block:
        if not system.is_accessible(address, size, write):
            access = "writable" if write else "readable"
            raise AclError(f"{name} ({address:#x}) does not point at {size} {access} bytes")
        return View(spec, address, None)
    if side not in (None, block.side):
        raise AclError(f"{name} touches {block}; the kind of copy says that it is host memory")
    block.check_holds(name, address, address + size)
    return View(spec, address, block)


def _of_array(spec: Spec, array: Any, write: bool) -> View:
    if isinstance(array, bytes | bytearray):
        array = np.frombuffer(array, np.uint8)
    whole = tensor.on_cpu((tensor.write if write else tensor.read)(spec.name, array))
    if whole.spec.dtype not in SIZES or not whole.numpy().flags.c_contiguous:
        raise AclError(f"{spec.name} is not a contiguous array of numbers; it must be one")
    if (held := whole.numpy().nbytes) < spec.size:
        raise AclError(f"{spec.name} holds {held} bytes; it must hold {spec.size}")
    return View(spec, whole.address, whole.owner)
