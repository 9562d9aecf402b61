"""aclTensor, aclTensorList, aclScalar and aclIntArray, which the two-phase calls take by handle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from foothill.acl import half_bytes
from foothill.acl.constants import ACL_INT4, ACL_SUCCESS
from foothill.acl.datatypes import DTYPES, dtype_name
from foothill.acl.runtime import blocks, handles
from foothill.acl.status import fails_with, reports
from foothill.core import attributes, dtypes
from foothill.core.errors import AclError, describe, require
from foothill.core.tensor import Shape, Spec, View

MOST_ENTRIES = 64  # in an int array or a shape
MOST_TENSORS = 2**16  # in a list

SCALAR_TYPES = [name for name in DTYPES.values() if name != dtypes.HIFLOAT8]


@dataclass(eq=False)
class Tensor(handles.Resource):
    kind = "tensor"

    spec: Spec
    format: int
    data: int
    offset: int  # in bytes
    _block: blocks.Block | None = None

    def view(self, name: str) -> View:
        """It keeps to the block that it first lay in, even if another takes that address."""
        spec, address = Spec(name, *self.spec[1:]), self.data + self.offset
        if 0 in spec.shape:
            return View(spec, 0, None)
        block, (low, high) = self._block or blocks.on_device(name, self.data), spec.extent()
        block.check_holds(name, address + low, address + high)
        self._block = block
        return View(spec, address, self._block)


@dataclass(eq=False)
class IntArray(handles.Resource):
    kind = "int array"

    values: Shape


@dataclass(eq=False)
class TensorList(handles.Resource):
    kind = "tensor list"

    tensors: tuple[int, ...]  # their handles


@dataclass(eq=False)
class Scalar(handles.Resource):
    kind = "scalar"

    value: float


class ScalarHandle(int):
    """Python may pass a plain number for a scalar. This says that an int is meant as a handle."""


def _integers(name: str, values: Any) -> Shape:
    require(**{name: values})
    return attributes.integers(name, values, range(MOST_ENTRIES + 1))


def tensor_of(
    viewDims: Sequence[int] | None,
    dataType: int,
    strides: Sequence[int] | None,
    offset: int,
    format: int,
    data: int | None,
) -> Tensor:
    shape = _integers("viewDims", viewDims)
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 2**60:
        raise AclError(
            f"viewDims is {shape}; its sizes must be 0 or more, with a product under 2^60"
        )
    is_int4 = attributes.integer("dataType", dataType) == ACL_INT4
    dtype = dtypes.INT4_PAIRS if is_int4 else dtype_name("dataType", dataType)
    spec = Spec.dense("", dtype, shape)._replace(device="cpu")
    if strides is not None:
        steps = zip(shape, attributes.integers("strides", strides, [len(shape)]), strict=True)
        # A stride that is never taken may be anything.
        used = (step * spec.itemsize * (size > 1 and spec.size > 0) for size, step in steps)
        spec = spec._replace(strides=tuple(used))
    offset = attributes.integer("offset", offset)
    if is_int4:
        spec, offset = half_bytes.in_pairs(spec, offset)
    return Tensor(
        spec,
        attributes.integer("format", format),
        0 if data is None else attributes.unsigned("data", data),
        offset * spec.itemsize,
    )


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
    return handles.publish(tensor_of(viewDims, dataType, strides, offset, format, data))


@fails_with(None)
def aclCreateIntArray(value: Sequence[int] | None) -> int:
    handles.require_open()
    return handles.publish(IntArray(_integers("value", value)))


@fails_with(None)
def aclCreateTensorList(value: Sequence[int] | None) -> int:
    """The list takes the tensors over, so destroying it destroys them."""
    handles.require_open()
    require(value=value)
    if not isinstance(value, list | tuple) or len(value) > MOST_TENSORS:
        raise AclError(f"value is {describe(value)}; it must list at most {MOST_TENSORS} tensors")
    for index, handle in enumerate(value):
        handles.find(f"value[{index}]", handle, Tensor)
    return handles.publish(TensorList(tuple(map(int, value))))


def scalar_type(dataType: int) -> np.dtype[Any]:
    if (name := dtype_name("dataType", dataType)) not in SCALAR_TYPES:
        raise AclError(f"dataType is {name}, which a scalar cannot have")
    return dtypes.storage(name)


@fails_with(None)
def aclCreateScalar(value: float | None, dataType: int) -> int:
    """Keeps a copy of the number, rounded to the type."""
    handles.require_open()
    require(value=value)
    dtype = scalar_type(dataType)
    if dtype.kind == "b":
        number: float = int(attributes.flag("value", value))
    elif dtype.kind in "iu":
        read = attributes.unsigned if dtype.kind == "u" else attributes.integer
        if not np.iinfo(dtype).min <= (number := read("value", value)) <= np.iinfo(dtype).max:
            raise AclError(f"value is {number}, which {dtype} cannot hold")
    else:
        with np.errstate(all="ignore"):
            number = float(np.float64(attributes.real("value", value)).astype(dtype))
    return ScalarHandle(handles.publish(Scalar(number)))


@reports()
def aclDestroyScalar(scalar: int | None) -> int:
    if scalar is not None:
        handles.take("scalar", scalar, Scalar)
    return ACL_SUCCESS


@reports()
def aclDestroyTensorList(array: int | None) -> int:
    """Destroys its tensors too. It is refused if that would destroy one for the second time."""
    if array is None:
        return ACL_SUCCESS
    with handles.lock:
        found = handles.find("array", array, TensorList)
        members: dict[Tensor, str] = {}
        for index, handle in enumerate(found.tensors):
            name = f"array[{index}]"
            if (earlier := members.setdefault(handles.find(name, handle, Tensor), name)) != name:
                raise AclError(f"{name} is {earlier} again; it would be destroyed twice")
        for resource in (found, *members):
            handles.withdraw(resource)
    return ACL_SUCCESS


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
