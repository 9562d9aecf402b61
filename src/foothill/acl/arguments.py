"""The forms in which the two-phase calls take tensors and int arrays."""

from dataclasses import dataclass
from typing import Any

from foothill.acl import descriptors
from foothill.acl.constants import ACL_FORMAT_ND, ACL_FORMAT_NDHWC
from foothill.acl.datatypes import dtype_name
from foothill.acl.runtime import handles
from foothill.core import attributes, dtypes
from foothill.core import tensor as arrays
from foothill.core.errors import AclError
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


class Operand:
    """A tensor argument. It stays usable after its handle has been destroyed."""

    def __init__(self, name: str, argument: Any, is_output: bool = False) -> None:
        self._name, self._access = name, arrays.write if is_output else arrays.read
        self._source: Labelled | descriptors.Tensor
        if type(argument) is int:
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


def int_array(name: str, argument: Any, length: int) -> Shape:
    if type(argument) is int:
        argument = handles.find(name, argument, descriptors.IntArray).values
    return attributes.integers(name, argument, [length])
