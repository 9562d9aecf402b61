"""Operators that only move elements."""

import torch
from torch import Tensor

from foothill.composite import mixed_types, rules
from foothill.composite.declaration import composite
from foothill.composite.rules import TensorMeta
from foothill.core.errors import AclError


def _joined(tensors: list[Tensor]) -> dict[str, Tensor]:
    """By name. As in PyTorch, an empty vector is left out, whatever the others' shape."""
    named = {f"tensors[{index}]": tensor for index, tensor in enumerate(tensors)}
    return {name: tensor for name, tensor in named.items() if tensor.shape != (0,)} or named


def _cat_rule(tensors: list[Tensor], dim: int, out_dtype: torch.dtype) -> TensorMeta:
    if not tensors:
        raise AclError("tensors is empty; it must hold at least one tensor")
    joined = _joined(tensors)
    first_name, first = next(iter(joined.items()))
    rules.rank(first_name, first, 1)
    rules.dimension("dim", dim, first.ndim)
    pattern = [None if axis == dim % first.ndim else size for axis, size in enumerate(first.shape)]
    for name, tensor in joined.items():
        rules.shape(name, tensor, pattern)
        if tensor.dtype != out_dtype:
            mixed_types.check_holds(out_dtype, name, tensor)
    length = sum(tensor.shape[dim] for tensor in joined.values())
    return TensorMeta([length if size is None else size for size in pattern], out_dtype)


@composite(rule=_cat_rule)
def cat(tensors: list[Tensor], dim: int, out_dtype: torch.dtype) -> Tensor:
    """out = the tensors, joined along dim. Each is rounded to out's type."""
    return torch.cat([tensor.to(out_dtype) for tensor in _joined(tensors).values()], dim)
