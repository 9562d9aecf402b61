"""aclTensor and aclIntArray: descriptions that the two-phase calls take by handle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from foothill.acl.constants import ACL_SUCCESS
from foothill.acl.datatypes import dtype_name
from foothill.acl.runtime import blocks, handles
from foothill.acl.status import fails_with, reports
from foothill.core import attributes
from foothill.core.errors import AclError, require
from foothill.core.tensor import Shape, Spec, View

MOST_ENTRIES = 64


@dataclass(eq=False)
class Tensor(handles.Resource):
    kind = "tensor"

    spec: Spec
    format: int
    data: int
    offset: int  # in bytes
    _block: blocks.Block | None = None

    def view(self, name: str) -> View:
        """Memory is checked when it is about to be used, and again once it has been freed."""
        spec, address = Spec(name, *self.spec[1:]), self.data + self.offset
        if 0 in spec.shape:
            return View(spec, 0, None)
        if not (self._block and self._block.lease):
            block, (low, high) = self._block or blocks.on_device(name, self.data), spec.extent()
            block.check_holds(name, address + low, address + high)
            self._block = block
        return View(spec, address, self._block)


@dataclass(eq=False)
class IntArray(handles.Resource):
    kind = "int array"

    values: Shape


def _integers(name: str, values: Any) -> Shape:
    require(**{name: values})
    return attributes.integers(name, values, range(MOST_ENTRIES + 1))


@fails_with(None)
def aclCreateTensor(
    viewDims: Sequence[int] | None,
    dataType: int,
    strides: Sequence[int] | None,
    offset: int,
    format: int,
    storageDims: Sequence[int] | None,
    data: int | None,
) -> int:
    """Strides and the offset count elements. The block's size stands in for `storageDims`."""
    handles.require_open()
    shape = _integers("viewDims", viewDims)
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 2**60:
        raise AclError(
            f"viewDims is {shape}; its sizes must be 0 or more, with a product under 2^60"
        )
    spec = Spec.dense("", dtype_name("dataType", dataType), shape)._replace(device="cpu")
    if strides is not None:
        steps = zip(shape, attributes.integers("strides", strides, [len(shape)]), strict=True)
        # A stride that is never taken may be anything.
        used = (step * spec.itemsize * (size > 1 and spec.size > 0) for size, step in steps)
        spec = spec._replace(strides=tuple(used))
    return handles.publish(
        Tensor(
            spec,
            attributes.integer("format", format),
            0 if data is None else attributes.unsigned("data", data),
            attributes.integer("offset", offset) * spec.itemsize,
        )
    )


@fails_with(None)
def aclCreateIntArray(value: Sequence[int] | None) -> int:
    handles.require_open()
    return handles.publish(IntArray(_integers("value", value)))


@reports()
def aclDestroyTensor(tensor: int | None) -> int:
    if tensor is not None:
        handles.take("tensor", tensor, Tensor)
    return ACL_SUCCESS


@reports()
def aclDestroyIntArray(array: int | None) -> int:
    if array is not None:
        handles.take("array", array, IntArray)
    return ACL_SUCCESS
