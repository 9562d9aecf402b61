"""The kinds of argument that an operator declares. Every path reads arguments through these."""

import copy
import functools
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import numpy as np

from foothill.core import attributes, dtypes, tensor
from foothill.core.dtypes import FLOAT32, FLOAT64, HIFLOAT8, INT8, NUMBER, QUANTIZED, UINT8
from foothill.core.errors import AclError, describe, listing
from foothill.core.tensor import Spec, View

Value = TypeVar("Value")


class Field(Generic[Value]):
    """In the class it is a description. On a call, the attribute of that name is a `Value`."""

    if TYPE_CHECKING:

        def __get__(self, call: object, owner: type) -> Value: ...


class Argument(Field[Value]):
    schema: str  # its type in a PyTorch schema
    is_optional = False

    def read(self, name: str, value: Any) -> Any:
        """A view for a tensor, and a hashable value for anything else. `value` is never None."""
        raise NotImplementedError


def optional(argument: Argument[Value]) -> Argument[Value | None]:
    """The same kind of argument, which may also be None."""
    result = copy.copy(argument)
    result.is_optional = True
    return cast(Argument[Value | None], result)


class Input(Argument[Spec]):
    """A tensor. Python numbers and lists become arrays of type `lists`, if that is given."""

    schema = "Tensor"

    def __init__(self, lists: str | None, has_gradient: bool) -> None:
        self.lists, self.has_gradient = lists, has_gradient

    def read(self, name: str, value: Any) -> View:
        if self.lists is None:
            return tensor.read(name, value)
        return tensor.read_listed(name, value, self.lists)


class Data(Input):
    """A tensor that has the operator's batch axes. Results belong to the first one's library."""

    def __init__(self, *, lists: str | None = None, has_gradient: bool = True) -> None:
        super().__init__(lists, has_gradient)


class Parameter(Input):
    """A tensor that is the same for the whole batch, such as a weight."""

    def __init__(self, *, lists: str = FLOAT32, has_gradient: bool = True) -> None:
        super().__init__(lists, has_gradient)


def number_spec(name: str) -> Spec:
    return Spec(name, NUMBER, (), (), device="")


@functools.lru_cache(maxsize=256)
def _number(name: str, bits: bytes) -> View:
    """Keyed by bits, since 0.0 equals -0.0."""
    (value,) = struct.unpack("d", bits)
    view = tensor.read_listed(name, value, FLOAT32)
    has_underflowed = value and not any(view.numpy().tobytes())
    return view._replace(
        spec=number_spec(f"{name} ({value}, as float32)" if has_underflowed else name)
    )


class ParameterOrNumber(Parameter):
    """A scale or a zero point. A number, or a 0-d float64 array, has the type `dtypes.NUMBER`."""

    def __init__(self) -> None:
        super().__init__(has_gradient=False)

    def read(self, name: str, value: Any) -> View:
        if not isinstance(value, (int, float, np.generic)):
            view = super().read(name, value)
            if not self.is_number(view.spec):
                return view
            value = value.item() if tensor.is_pytorch(value) else view.numpy().item()
        return _number(name, struct.pack("d", attributes.real(name, value)))

    @staticmethod
    def is_number(spec: Spec) -> bool:
        return spec.dtype == FLOAT64 and spec.rank == 0


class Integer(Argument[int]):
    schema = "SymInt"

    def read(self, name: str, value: Any) -> int:
        return attributes.integer(name, value)


class Axis(Integer):
    schema = "int"


class Real(Argument[float]):
    schema = "float"

    def read(self, name: str, value: Any) -> float:
        return attributes.real(name, value)


class Flag(Argument[bool]):
    schema = "bool"

    def read(self, name: str, value: Any) -> bool:
        return attributes.flag(name, value)


class Choice(Argument[str]):
    schema = "str"

    def __init__(self, *words: str) -> None:
        self.words = words

    def read(self, name: str, value: Any) -> str:
        return attributes.choice(name, value, self.words)


class CodeType(Argument[str]):
    """The 8-bit type of an operator's codes, by name or as a NumPy or PyTorch type."""

    schema, is_optional = "str", True

    def read(self, name: str, value: Any) -> str:
        found = value if isinstance(value, str) else dtypes.name_of(value)
        if found == UINT8 and not isinstance(value, str):
            return HIFLOAT8
        if found not in QUANTIZED:
            raise AclError(f"{name} is {found or describe(value)}; it must be {listing(QUANTIZED)}")
        return found

    @staticmethod
    def default(given_outputs: Sequence[Spec]) -> str:
        """Without this argument, codes take the type of the caller's output for them."""
        types = [spec.dtype for spec in given_outputs if spec.dtype in QUANTIZED]
        return types[0] if types else INT8
