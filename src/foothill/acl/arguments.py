"""The forms in which the two-phase calls take their arguments."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from foothill.acl import descriptors
from foothill.acl.constants import ACL_FORMAT_ND, ACL_FORMAT_NDHWC
from foothill.acl.datatypes import dtype_name
from foothill.acl.runtime import handles
from foothill.core import attributes, dtypes
from foothill.core import tensor as arrays
from foothill.core.errors import AclError, describe, require
from foothill.core.tensor import Array, Shape, View


@dataclass(frozen=True, eq=False)
class Labelled:
    array: Array
    format: int = ACL_FORMAT_ND
    dtype: int | None = None


def tensor(array: Array, format: int = ACL_FORMAT_ND, dtype: int | None = None) -> Labelled | None:
    """Labels an array with a format, or with the type whose bits its integers hold.

    The call that takes the tensor checks the labels.
    """
    return None if array is None else Labelled(array, format, dtype)


def _is_handle(argument: Any) -> bool:
    return type(argument) in (int, descriptors.ScalarHandle)


class Operand:
    """A tensor argument. It stays usable after its handle has been destroyed."""

    def __init__(self, name: str, argument: Any, is_output: bool = False) -> None:
        self._name, self._access = name, arrays.write if is_output else arrays.read
        self._source: Labelled | descriptors.Tensor
        if _is_handle(argument):
            self._source = handles.find(name, argument, descriptors.Tensor)
        else:
            self._source = argument if isinstance(argument, Labelled) else Labelled(argument)

    def view(self) -> View:
        name, source = self._name, self._source
        if isinstance(source, descriptors.Tensor):
            return source.view(name)
        held = self._access(name, source.array)
        if source.dtype is None:
            return held
        actual, claimed = held.spec.dtype, dtype_name(f"{name}'s dtype", source.dtype)
        holds_bits = actual in dtypes.INTEGERS and held.spec.itemsize == dtypes.SIZES[claimed]
        if actual != claimed and not holds_bits:
            raise AclError(
                f"{name} is {actual} but is labelled {claimed}; only integers of the same size "
                "can hold another type's bits"
            )
        return held.retyped(claimed)

    def layout(self) -> str:
        """How the upsample operator reads the dimensions."""
        code = attributes.integer(f"{self._name}'s format", self._source.format)
        return "NDHWC" if code == ACL_FORMAT_NDHWC else "NCDHW"


def tensor_list(name: str, argument: Any) -> dict[str, Operand]:
    """Its tensors, by names such as "tensors[0]"."""
    if _is_handle(argument):
        argument = handles.find(name, argument, descriptors.TensorList).tensors
    if not isinstance(argument, list | tuple):
        raise AclError(f"{name} is {describe(argument)}; it must be a list of tensors")
    members = {f"{name}[{index}]": member for index, member in enumerate(argument)}
    require(**members)
    return {label: Operand(label, member) for label, member in members.items()}


def int_array(name: str, argument: Any, length: int | None = None) -> Shape:
    if _is_handle(argument):
        argument = handles.find(name, argument, descriptors.IntArray).values
    lengths = range(descriptors.MOST_ENTRIES + 1) if length is None else [length]
    return attributes.integers(name, argument, lengths)


def scalar(name: str, argument: Any) -> float:
    """A Python number serves too. An integer stays one, so that it keeps all its digits."""
    if isinstance(argument, descriptors.ScalarHandle) or handles.was_issued(argument):
        return handles.find(name, argument, descriptors.Scalar).value
    if isinstance(argument, bool | np.bool_):
        return int(argument)
    is_integer = isinstance(argument, int | np.integer)
    return attributes.integer(name, argument) if is_integer else attributes.real(name, argument)


class DataType(str):
    """The name of the type that an aclDataType stands for."""


def _data_type(name: str, code: Any) -> DataType:
    if (dtype := dtype_name(name, code)) == dtypes.HIFLOAT8:
        raise AclError(f"{name} is hifloat8, which only the reference pages' operators take")
    return DataType(dtype)


def _narrow_integer(bits: int, name: str, argument: Any) -> int:
    if not -(2 ** (bits - 1)) <= (number := attributes.integer(name, argument)) < 2 ** (bits - 1):
        raise AclError(f"{name} is {number}; it must fit in {bits} bits")
    return number


def _float32(name: str, argument: Any) -> float:
    """Rounded, as it would be on its way through C."""
    with np.errstate(all="ignore"):
        return float(np.float32(attributes.real(name, argument)))


def _text(name: str, argument: Any) -> str:
    if not isinstance(argument, str):
        raise AclError(f"{name} is {describe(argument)}; it must be a string")
    return argument


# For each C type that holds no tensor, what checks an argument and gives its value.
ATTRIBUTE_READERS: dict[str, Callable[[str, Any], Any]] = {
    "const aclScalar*": scalar,
    "const aclIntArray*": int_array,
    "aclDataType": _data_type,
    **dict.fromkeys(["char*", "const char*"], _text),
    "bool": attributes.flag,
    "int64_t": attributes.integer,
    **dict.fromkeys(["int32_t", "int"], functools.partial(_narrow_integer, 32)),
    "int8_t": functools.partial(_narrow_integer, 8),
    "double": attributes.real,
    "float": _float32,
}
