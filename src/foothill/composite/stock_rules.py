"""Ready-made rules, for an aclnn operator with one result. Each takes the names of arguments.

The result has the type of the caller's output, unless `dtype` names an aclDataType argument that
gives it. If there are `types`, it must be one of them.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from foothill.composite import rules
from foothill.composite.by_name import ByName
from foothill.composite.rules import TensorMeta, type_names
from foothill.core.errors import AclError, listing

Types = Sequence[torch.dtype]


def _rule(
    shape: Callable[..., Sequence[int]], names: Sequence[str], dtype: str, types: Types
) -> ByName[TensorMeta]:
    def rule(result_type: torch.dtype, *arguments: Any) -> TensorMeta:
        if types and result_type not in types:
            raise AclError(f"{dtype} is {type_names(result_type)}; it must be {type_names(*types)}")
        return TensorMeta(tuple(shape(*arguments)), result_type)

    return ByName(rule, dtype, *names)


def _axis(name: str, dim: int, tensor: Tensor) -> int:
    """Counted from the front. As in PyTorch, a tensor with no dimensions counts as having one."""
    rank = max(tensor.ndim, 1)
    rules.dimension(name, dim, rank)
    return dim % rank


def like(
    name: str, *dim_names: str, dtype: str = "out_dtype", types: Types = ()
) -> ByName[TensorMeta]:
    """The result has the shape of that tensor. Each of `dim_names` must be a dimension of it."""

    def shape(tensor: Tensor, *dims: int) -> Sequence[int]:
        for dim_name, dim in zip(dim_names, dims, strict=True):
            _axis(dim_name, dim, tensor)
        return tensor.shape

    return _rule(shape, [name, *dim_names], dtype, types)


def common_shape(shapes: Mapping[str, Sequence[int]]) -> list[int]:
    """What the shapes broadcast to. Each has a name for the message."""
    axes = itertools.zip_longest(*map(reversed, shapes.values()), fillvalue=1)
    sizes = [set(axis) - {1} or {1} for axis in axes]
    if any(len(choices) > 1 for choices in sizes):
        given = (f"{name} has shape {tuple(shape)}" for name, shape in shapes.items())
        raise AclError(f"{listing(given, 'and')}; they must broadcast to one shape")
    return [size for (size,) in reversed(sizes)]


def broadcast(*names: str, dtype: str = "out_dtype", types: Types = ()) -> ByName[TensorMeta]:
    """The result has the shape that those tensors broadcast to. An absent one is left out."""

    def shape(*tensors: Tensor | None) -> Sequence[int]:
        named = zip(names, tensors, strict=True)
        return common_shape({name: tensor.shape for name, tensor in named if tensor is not None})

    return _rule(shape, names, dtype, types)


def reduce(
    name: str, dims_name: str, keep_dim_name: str, *, dtype: str = "out_dtype", types: Types = ()
) -> ByName[TensorMeta]:
    """The result is that tensor without some dimensions, or with 1s in their place.

    The dimensions are one integer or a list of them. An empty or absent list means all.
    """

    def shape(tensor: Tensor, dims: int | Sequence[int] | None, keep_dim: bool) -> Sequence[int]:
        listed = [dims] if isinstance(dims, int) else dims or range(tensor.ndim)
        reduced = {_axis(dims_name, dim, tensor) for dim in listed}
        if len(reduced) < len(listed):
            raise AclError(f"{dims_name} is {tuple(listed)}; it must name each dimension once")
        sizes = [1 if dim in reduced else size for dim, size in enumerate(tensor.shape)]
        return [size for dim, size in enumerate(sizes) if keep_dim or dim not in reduced]

    return _rule(shape, [name, dims_name, keep_dim_name], dtype, types)
