"""Elements of any type, for the operators that move them and do no arithmetic.

PyTorch lacks most functions for 8-bit floats and wide unsigned integers. So these operators work on
`bits`, which also keeps each NaN as it is.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from foothill.composite import mixed_types
from foothill.composite.rules import TensorMeta, type_names
from foothill.core.errors import AclError

_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def bits(tensor: Tensor) -> Tensor:
    """The same memory, as integers."""
    return tensor.view(_BITS[tensor.itemsize])


def copied(name: str, tensor: Tensor, shape: Sequence[int], out_dtype: torch.dtype) -> TensorMeta:
    """A result of this shape, whose elements are the tensor's, rounded to the output's type."""
    if tensor.dtype != out_dtype:
        mixed_types.check_holds(out_dtype, name, tensor)
    return TensorMeta(shape, out_dtype)


def integer_range(dtype: torch.dtype) -> range:
    if dtype == torch.bool:
        return range(2)
    return range(torch.iinfo(dtype).min, torch.iinfo(dtype).max + 1)


def check_scalar(name: str, value: float, dtype: torch.dtype) -> None:
    """A float type rounds any number. An integer type must hold it exactly."""
    if dtype.is_floating_point:
        return
    held = integer_range(dtype)
    if not (held.start <= value < held.stop and value == int(value)):
        raise AclError(
            f"{name} is {value}; {type_names(dtype)} needs a whole number from {held[0]} to "
            f"{held[-1]}"
        )


def scalar(value: float, dtype: torch.dtype) -> Tensor:
    """A number that has passed `check_scalar`, as a tensor with no dimensions."""
    if dtype.is_floating_point:
        return torch.tensor(float(value), dtype=torch.float64, device="cpu").to(dtype)
    return torch.tensor(mixed_types.wrapped(value), device="cpu").to(dtype)
