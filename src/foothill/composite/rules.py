"""The checks that rules share, each with its message. An optional tensor that is None passes.

All but `indices` read only shapes and types, so they serve on symbolic sizes too.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor

from foothill.core.errors import AclError, describe, listing

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (*HALVES, torch.float32)
INDICES = (torch.int32, torch.int64)

# A shape in which None stands for any size.
Pattern: TypeAlias = Sequence[int | None]


class TensorMeta(NamedTuple):
    """The shape and type of one of a call's results."""

    shape: Sequence[int]
    dtype: torch.dtype


def like(model: Tensor) -> TensorMeta:
    return TensorMeta(model.shape, model.dtype)


def type_names(*dtypes: torch.dtype) -> str:
    return listing(str(kind).removeprefix("torch.") for kind in dtypes)


def dtype(name: str, tensor: Tensor | None, *accepted: torch.dtype) -> None:
    if tensor is not None and tensor.dtype not in accepted:
        raise AclError(f"{name} is {type_names(tensor.dtype)}; it must be {type_names(*accepted)}")


def floats(**tensors: Tensor | None) -> None:
    for name, tensor in tensors.items():
        dtype(name, tensor, *FLOATS)


def rank(name: str, tensor: Tensor, lowest: int) -> None:
    if tensor.ndim < lowest:
        raise AclError(
            f"{name} has {tensor.ndim} dimensions, with shape {tuple(tensor.shape)}; it needs at "
            f"least {lowest}"
        )


def fits(sizes: Sequence[int], pattern: Pattern) -> bool:
    return len(sizes) == len(pattern) and all(
        wanted is None or size == wanted for size, wanted in zip(sizes, pattern, strict=True)
    )


def shape(name: str, tensor: Tensor | None, *accepted: Pattern) -> None:
    if tensor is not None and not any(fits(tensor.shape, pattern) for pattern in accepted):
        wanted = listing(str(tuple(pattern)).replace("None", "any") for pattern in accepted)
        raise AclError(f"{name} has shape {tuple(tensor.shape)}; it must be {wanted}")


def broadcasts(name: str, tensor: Tensor | None, sizes: Sequence[int]) -> None:
    if tensor is None:
        return
    pairs = zip(reversed(tensor.shape), reversed(sizes), strict=False)
    if tensor.ndim > len(sizes) or not all(size == wanted or size == 1 for size, wanted in pairs):
        raise AclError(
            f"{name} has shape {tuple(tensor.shape)}; it must broadcast to {tuple(sizes)}"
        )


def choice(
    name: str, value: object, accepted: Collection[object], unimplemented: Collection[object] = ()
) -> None:
    """`unimplemented` holds the values that a device takes, but foothill does not."""
    if value not in accepted:
        given = repr(value) if isinstance(value, list | torch.dtype) else describe(value)
        given += ", which is not implemented" if value in unimplemented else ""
        raise AclError(f"{name} is {given}; it must be {listing(map(repr, accepted))}")


def between(name: str, value: float, lowest: float, highest: float | None = None) -> None:
    if not (value >= lowest and (highest is None or value <= highest)):
        wanted = f"{lowest} or more" if highest is None else f"{lowest} to {highest}"
        raise AclError(f"{name} is {value}; it must be {wanted}")


def absent(reason: str, **arguments: object) -> None:
    """Refuses arguments that the rest of the call leaves no use for."""
    for name, value in arguments.items():
        if value is not None:
            raise AclError(f"{name} is given; it must be None {reason}")


def indices(name: str, tensor: Tensor, lowest: int | None, end: int) -> None:
    """Every value must lie in [lowest, end). None sets no lower bound."""
    if not tensor.numel():
        return
    for value in map(int, tensor.aminmax()):
        if value >= end or (lowest is not None and value < lowest):
            least = "" if lowest is None else f"{lowest} or more, and "
            raise AclError(f"{name} holds {value}; it must be {least}below {end}")


def dimension(name: str, dim: int, ndim: int) -> None:
    """`dim` must be one of `ndim` dimensions, counted from either end."""
    between(name, dim, -ndim, ndim - 1)


def has_dimension(name: str, tensor: Tensor, dim: int, dim_name: str = "dim") -> None:
    rank(name, tensor, 1)
    dimension(dim_name, dim, tensor.ndim)


def entries(name: str, values: Sequence[int], *accepted: int) -> None:
    """The list must have one of these lengths."""
    if len(values) not in accepted:
        wanted = listing(map(str, sorted(set(accepted))))
        raise AclError(f"{name} is {tuple(values)}; its length must be {wanted}")


def resized(tensor: Tensor, dim: int, size: int) -> list[int]:
    """The tensor's shape, with another size along `dim`."""
    shape = list(tensor.shape)
    shape[dim] = size
    return shape


def counts(name: str, values: Sequence[int], *, cumulative: bool) -> list[int]:
    """The length of each run, from either the lengths or the cumulative ends."""
    if (least := min(values, default=0)) < 0:
        raise AclError(f"{name} holds {least}; it must not be negative")
    if not cumulative:
        return list(values)
    runs = list(zip([0, *values], values, strict=False))
    for start, end in runs:
        if end < start:
            raise AclError(f"{name} falls from {start} to {end}; cumulative ends cannot decrease")
    return [end - start for start, end in runs]


def total(name: str, lengths: Sequence[int], rows: int, of: str, *, exact: bool = True) -> None:
    """The runs must cover all of the rows of the tensor `of`, or, if not `exact`, no more."""
    if sum(lengths) > rows or (exact and sum(lengths) < rows):
        raise AclError(f"{name} covers {sum(lengths)} rows, but {of} has {rows}")
