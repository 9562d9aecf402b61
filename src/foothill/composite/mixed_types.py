"""Arithmetic on tensors of any mix of types, as aclnn's element-wise operators take them.

Every tensor is first converted to one wide type, so that the result is rounded only once, to the
type of the output. The door passes that type as the argument `out_dtype`.
"""

from typing import Any

import torch
from torch import Tensor

from foothill.composite import rules
from foothill.composite.by_name import Arguments
from foothill.core.errors import AclError

_INTEGERS = torch.int8, torch.int16, torch.int32, torch.int64
_UNSIGNED = torch.bool, torch.uint8, torch.uint16, torch.uint32, torch.uint64
REALS = *rules.FLOATS, torch.float64
NUMBERS = *REALS, *_INTEGERS, *_UNSIGNED


def check_holds(out_dtype: torch.dtype, name: str, tensor: Tensor) -> None:
    """As in PyTorch, a float cannot become an integer, and only a bool can become a bool."""
    rules.dtype(name, tensor, *NUMBERS)
    if out_dtype not in NUMBERS or not torch.can_cast(tensor.dtype, out_dtype):
        holders = [dtype for dtype in NUMBERS if torch.can_cast(tensor.dtype, dtype)]
        raise AclError(
            f"out_dtype is {rules.type_names(out_dtype)}; since {name} is "
            f"{rules.type_names(tensor.dtype)}, it must be {rules.type_names(*holders)}"
        )


def common_type(arguments: Arguments) -> torch.dtype:
    """int64 for an output of integers. For floats it is float32, or float64 if a tensor is that
    or if every input holds integers.
    """
    out_dtype = arguments["out_dtype"]
    tensors = {name: value for name, value in arguments.items() if isinstance(value, Tensor)}
    for name, tensor in tensors.items():
        check_holds(out_dtype, name, tensor)
    if out_dtype.is_floating_point:
        types = {tensor.dtype for tensor in tensors.values()}
        is_wide = torch.float64 in (*types, out_dtype) or not types & set(rules.FLOATS)
        return torch.float64 if is_wide else torch.float32
    for name, value in arguments.items():
        if isinstance(value, float) and not (value.is_integer() and abs(value) < 2**63):
            raise AclError(f"{name} is {value}; an output of integers needs one that fits int64")
    return torch.int64


def wrapped(whole_number: float) -> int:
    """As an int64. A uint64 scalar wraps into it, as a uint64 tensor does."""
    return (int(whole_number) + 2**63) % 2**64 - 2**63


def widened(arguments: Arguments) -> dict[str, Any]:
    dtype = common_type(arguments)

    def convert(value: Any) -> Any:
        if isinstance(value, Tensor):
            return value.to(dtype)
        # llama.cpp makes every aclScalar a float, even beside integer tensors.
        if dtype == torch.int64 and type(value) in (int, float):
            return wrapped(value)
        return value

    return {name: convert(value) for name, value in arguments.items()}


def check_comparable(**tensors: Tensor) -> None:
    for name, tensor in tensors.items():
        rules.dtype(name, tensor, *(dtype for dtype in NUMBERS if dtype != torch.uint64))


def comparable(*tensors: Tensor) -> list[Tensor]:
    """In one type that keeps their order: float64 if any holds floats, and otherwise int64."""
    has_floats = any(tensor.is_floating_point() for tensor in tensors)
    return [tensor.to(torch.float64 if has_floats else torch.int64) for tensor in tensors]


def with_quiet_nans(result: Tensor) -> Tensor:
    """The sign of a computed NaN depends on the processor, so each becomes the positive one."""
    return result.masked_fill(result.isnan(), torch.nan) if result.is_floating_point() else result
