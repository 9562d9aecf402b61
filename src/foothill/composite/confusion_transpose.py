"""A permutation and a reshape in one call."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from foothill.composite.declaration import Gradients, composite
from foothill.composite.rules import TensorMeta
from foothill.core.errors import AclError


def _permuted(sizes: Sequence[int], perm: list[int]) -> list[int]:
    rank = len(sizes)
    if sorted(dim + rank if dim < 0 else dim for dim in perm) != list(range(rank)):
        raise AclError(f"perm is {perm}; it must name each of {rank} dimensions once")
    return [sizes[dim] for dim in perm]


def _reshaped(count: int, shape: list[int]) -> list[int]:
    """`shape`, with a -1 worked out from the count of elements."""
    known = math.prod(size for size in shape if size != -1)
    can_infer = shape.count(-1) == 1 and known != 0
    sizes = [count // known if size == -1 and can_infer else size for size in shape]
    if any(size < 0 for size in sizes) or math.prod(sizes) != count:
        raise AclError(f"shape is {shape}; it must hold the {count} elements of self")
    return sizes


def _rule(self: Tensor, perm: list[int], shape: list[int], transpose_first: bool) -> TensorMeta:
    sizes = _reshaped(self.numel(), shape)
    permuted = _permuted(self.shape if transpose_first else sizes, perm)
    return TensorMeta(sizes if transpose_first else permuted, self.dtype)


def _backward(
    perm: list[int], transpose_first: bool, shapes: Mapping[str, torch.Size], grad: Tensor
) -> Gradients:
    if transpose_first:
        grad = grad.reshape(_permuted(shapes["self"], perm))
    return {"self": grad.movedim(list(range(len(perm))), perm).reshape(shapes["self"])}


@composite(rule=_rule, backward=_backward)
def confusion_transpose(
    self: Tensor, perm: list[int], shape: list[int], transpose_first: bool
) -> Tensor:
    """self.permute(perm).reshape(shape) with transpose_first, or else the other way round.

    Args:
        self: any tensor.

    Returns:
        y: a new, contiguous tensor.

    Readings:
        As in PyTorch, perm may count from the end, and shape may hold one -1.

    Outside check:
        Tested.
    """
    source = self if transpose_first else self.reshape(shape)
    return source.permute(perm).clone(memory_format=torch.contiguous_format)
