"""Ready-made rules, for an operator whose one result has the type of the caller's output."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from foothill.composite import rules
from foothill.composite.by_name import ByName
from foothill.composite.rules import TensorMeta
from foothill.core.errors import AclError, listing


def like(name: str) -> ByName[TensorMeta]:
    """The result has the shape of that tensor."""
    return ByName(lambda tensor, dtype: TensorMeta(tensor.shape, dtype), name, "out_dtype")


def broadcast(*names: str) -> ByName[TensorMeta]:
    """The result has the shape that those tensors broadcast to."""

    def rule(dtype: torch.dtype, *tensors: Tensor) -> TensorMeta:
        shapes = [tuple(tensor.shape) for tensor in tensors]
        try:
            return TensorMeta(np.broadcast_shapes(*shapes), dtype)
        except ValueError:
            given = listing(map("{} has shape {}".format, names, shapes), "and")
            raise AclError(f"{given}; they must broadcast to one shape") from None

    return ByName(rule, "out_dtype", *names)


def reduce(name: str, dims_name: str, keep_dim_name: str) -> ByName[TensorMeta]:
    """The result is that tensor without some dimensions, or with 1s in their place.

    The dimensions are one integer or a list of them. An empty list means all.
    """

    def rule(
        tensor: Tensor, dims: int | Sequence[int], keep_dim: bool, dtype: torch.dtype
    ) -> TensorMeta:
        listed, rank = [dims] if isinstance(dims, int) else dims, max(tensor.ndim, 1)
        for dim in listed:
            rules.between(dims_name, dim, -rank, rank - 1)
        reduced = {dim % rank for dim in listed or range(rank)}
        if listed and len(reduced) < len(listed):
            raise AclError(f"{dims_name} is {tuple(listed)}; it must name each dimension once")
        sizes = [1 if dim in reduced else size for dim, size in enumerate(tensor.shape)]
        kept = [size for dim, size in enumerate(sizes) if keep_dim or dim not in reduced]
        return TensorMeta(kept, dtype)

    return ByName(rule, name, dims_name, keep_dim_name, "out_dtype")
