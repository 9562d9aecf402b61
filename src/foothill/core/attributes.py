"""Turns arguments that are not tensors into plain, hashable values, or refuses them."""

import math
import numbers
import sys
import warnings
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from foothill.core import hook, tensor
from foothill.core.errors import AclError, describe, listing


def _unwrapped(value: Any) -> Any:
    """NumPy scalars and small arrays of any library, as Python numbers and lists."""
    if isinstance(value, (list, tuple)) or type(value) in (int, float):
        return value
    if isinstance(value, range):
        return value if value[64:] else list(value)
    is_array = hasattr(value, "tolist") and not isinstance(value, type)
    if not is_array or math.prod(getattr(value, "shape", ())) > 64:
        return value
    try:
        return value.tolist()
    except RuntimeError:  # a tensor that has no values
        return value


def _in_place_of_a_number(given: Any) -> str:
    value = _unwrapped(given)
    if isinstance(given, type) or not hasattr(given, "shape"):
        return f"is {describe(given)}"
    if given.shape:
        return f"is an array of shape {tuple(given.shape)}"
    return "is a tensor with no value to read" if value is given else f"is {describe(value)}"


def _is_symbolic(value: Any, kind: str) -> bool:
    """A tracer's stand-in for a number. It must stay as it is, to keep the graph general."""
    return type(value).__name__ == kind


def integer(name: str, value: Any, signed: bool = True) -> int:
    # To torch.compile, a symbolic size looks like an int.
    if (type(value) is int and hook.is_being_compiled()) or _is_symbolic(value, "SymInt"):
        return cast(int, value)
    if type(value) is not int:
        given, value = value, _unwrapped(value)
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise AclError(f"{name} {_in_place_of_a_number(given)}; it must be an integer")
    number = int(value)
    if not (-(2**63) <= number < 2**63 if signed else 0 <= number < 2**64):
        wanted = "fit in 64 bits" if signed else "be from 0 to 2^64 - 1"
        raise AclError(f"{name} is {describe(number)}; it must {wanted}")
    return number


def unsigned(name: str, value: Any) -> int:
    """A size, an address or a handle."""
    return integer(name, value, signed=False)


def real(name: str, value: Any) -> float:
    if type(value) is float or _is_symbolic(value, "SymFloat"):
        return cast(float, value)
    given, value = value, _unwrapped(value)
    is_number = isinstance(value, numbers.Real) or _is_symbolic(value, "SymInt")
    if isinstance(value, bool) or not is_number:
        raise AclError(f"{name} {_in_place_of_a_number(given)}; it must be a number")
    if tensor.is_pytorch(given) and given.requires_grad and sys.modules["torch"].is_grad_enabled():
        warnings.warn(f"{name} is read as a plain number, and gets no gradient", stacklevel=2)
    try:
        return float(value)
    except OverflowError:
        raise AclError(f"{name} is {describe(value)}; it must fit in a float") from None


def flag(name: str, value: Any) -> bool:
    if not (isinstance(value, (int, np.bool_, np.integer)) and value in (0, 1)):
        raise AclError(f"{name} is {describe(value)}; it must be True or False")
    return bool(value)


def choice(name: str, value: Any, choices: Sequence[str]) -> str:
    if not (isinstance(value, str) and value in choices):
        raise AclError(f"{name} is {describe(value)}; it must be {listing(map(repr, choices))}")
    return value


def is_sequence(value: Any) -> bool:
    return isinstance(_unwrapped(value), (list, tuple))


def sequence(name: str, value: Any, lengths: Sequence[int]) -> Sequence[Any]:
    if is_sequence(value) and len(value) in lengths:
        return list(_unwrapped(value))
    given = f"has length {len(value)}" if is_sequence(value) else f"is {describe(value)}"
    count = listing(lengths) if len(lengths) < 4 else f"at most {max(lengths)}"
    raise AclError(f"{name} {given}; it must be a sequence of {count} numbers")


def integers(name: str, value: Any, lengths: Sequence[int]) -> tuple[int, ...]:
    entries = sequence(name, value, lengths)
    return tuple(integer(f"{name}[{index}]", entry) for index, entry in enumerate(entries))
