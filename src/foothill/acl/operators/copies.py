"""Rearranging copies. Each takes any type, and converts to its output's."""

import torch
from torch import Tensor

from foothill.acl import small_kernels
from foothill.acl.composite_phase import aclnn
from foothill.composite import rules
from foothill.composite.any_type import bits, copied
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
    rules.has_dimension(first_name, first, dim)
    pattern = [None if axis == dim % first.ndim else size for axis, size in enumerate(first.shape)]
    for name, tensor in joined.items():
        rules.shape(name, tensor, pattern)
        copied(name, tensor, tensor.shape, out_dtype)
    length = sum(tensor.shape[dim] for tensor in joined.values())
    return TensorMeta(rules.resized(first, dim, length), out_dtype)


@aclnn("aclnnCat(const aclTensorList* tensors, int64_t dim, aclTensor* out)")
@composite(rule=_cat_rule)
def cat(tensors: list[Tensor], dim: int, out_dtype: torch.dtype) -> Tensor:
    """out = the tensors, joined along dim."""
    return torch.cat([tensor.to(out_dtype) for tensor in _joined(tensors).values()], dim)


def _permute_rule(self: Tensor, dims: list[int], out_dtype: torch.dtype) -> TensorMeta:
    if sorted(dim + self.ndim if dim < 0 else dim for dim in dims) != list(range(self.ndim)):
        raise AclError(f"dims is {tuple(dims)}; it must name each of {self.ndim} dimensions once")
    return copied("self", self, [self.shape[dim] for dim in dims], out_dtype)


@aclnn("aclnnPermute(const aclTensor* self, const aclIntArray* dims, aclTensor* out)")
@composite(rule=_permute_rule)
def permute(self: Tensor, dims: list[int]) -> Tensor:
    """out = self, with its dimensions in the order of dims."""
    return self.permute(dims)


def _slice_rule(
    self: Tensor, dim: int, start: int, end: int, step: int, out_dtype: torch.dtype
) -> TensorMeta:
    rules.has_dimension("self", self, dim)
    rules.between("step", step, 1)
    length = len(range(self.shape[dim])[start:end:step])
    return copied("self", self, rules.resized(self, dim, length), out_dtype)


@aclnn(
    "aclnnSlice(const aclTensor* self, int64_t dim, int64_t start, int64_t end, int64_t step, "
    "aclTensor* out)"
)
@composite(rule=_slice_rule)
def sliced(self: Tensor, dim: int, start: int, end: int, step: int) -> Tensor:
    """out = self[start:end:step] along dim, as in Python. step must be positive."""
    size = self.shape[dim]
    # PyTorch's arithmetic overflows on numbers far beyond the size.
    bounded = slice(*slice(start, end, min(step, size + 1)).indices(size))
    return self.movedim(dim, 0)[bounded].movedim(0, dim)


def _repeat_rule(self: Tensor, repeats: list[int], out_dtype: torch.dtype) -> TensorMeta:
    rules.counts("repeats", repeats, cumulative=False)
    if len(repeats) < self.ndim:
        raise AclError(f"repeats is {tuple(repeats)}; its length must be {self.ndim} or more")
    sizes = [1] * (len(repeats) - self.ndim) + list(self.shape)
    shape = [size * count for size, count in zip(sizes, repeats, strict=True)]
    return copied("self", self, shape, out_dtype)


@aclnn(
    "aclnnRepeat(const aclTensor* self, const aclIntArray* repeats, aclTensor* out)",
    kernel=small_kernels.repeat,
)
@composite(rule=_repeat_rule)
def repeat(self: Tensor, repeats: list[int]) -> Tensor:
    """out = self, tiled repeats[i] times along dimension i. Extra entries come first."""
    return self.repeat(repeats)


def _interleave_rule(
    self: Tensor, repeats: int, dim: int, output_size: int, out_dtype: torch.dtype
) -> TensorMeta:
    rules.has_dimension("self", self, dim)
    rules.between("repeats", repeats, 0)
    rules.choice("output_size", output_size, [self.shape[dim] * repeats])
    return copied("self", self, rules.resized(self, dim, output_size), out_dtype)


@aclnn(
    "aclnnRepeatInterleaveIntWithDim(const aclTensor* self, int64_t repeats, int64_t dim, "
    "int64_t outputSize, aclTensor* out)",
    header="repeat_interleave",
    kernel=small_kernels.repeat_interleave,
)
@composite(rule=_interleave_rule)
def repeat_interleave(self: Tensor, repeats: int, dim: int) -> Tensor:
    """out = self, with each element repeats times in a row along dim, to a size of output_size."""
    return self.repeat_interleave(repeats, dim) if self.shape[dim] else self


def _roll_rule(
    self: Tensor, shifts: list[int], dims: list[int], out_dtype: torch.dtype
) -> TensorMeta:
    rules.entries("shifts", shifts, len(dims) or 1)
    for dim in dims:
        rules.has_dimension("self", self, dim, "dims")
    return copied("self", self, self.shape, out_dtype)


@aclnn(
    "aclnnRoll(const aclTensor* self, const aclIntArray* shifts, const aclIntArray* dims, "
    "aclTensor* out)"
)
@composite(rule=_roll_rule)
def roll(self: Tensor, shifts: list[int], dims: list[int]) -> Tensor:
    """out = self, rotated by shifts[i] places along dims[i]. With no dims, as one vector."""
    sizes = [self.shape[dim] for dim in dims] or [self.numel()]
    turns = [shift % max(size, 1) for shift, size in zip(shifts, sizes, strict=True)]
    return bits(self).roll(turns, dims).view(self.dtype)


def _triangle_rule(self: Tensor, out_dtype: torch.dtype) -> TensorMeta:
    rules.rank("self", self, 2)
    return copied("self", self, self.shape, out_dtype)


def _within(matrices: Tensor, diagonal: int) -> int:
    """The nearest diagonal with the same effect, since PyTorch overflows on one that is far out."""
    return max(-matrices.shape[-2], min(diagonal, matrices.shape[-1]))


@aclnn("aclnnTril(const aclTensor* self, int64_t diagonal, aclTensor* out)")
@composite(rule=_triangle_rule)
def tril(self: Tensor, diagonal: int) -> Tensor:
    """out = self where column - row <= diagonal, and 0 elsewhere."""
    return bits(self).contiguous().tril(_within(self, diagonal)).view(self.dtype)


@aclnn("aclnnInplaceTriu(aclTensor* selfRef, int64_t diagonal)")
@aclnn("aclnnTriu(const aclTensor* self, int64_t diagonal, aclTensor* out)")
@composite(rule=_triangle_rule)
def triu(self: Tensor, diagonal: int) -> Tensor:
    """out = self where column - row >= diagonal, and 0 elsewhere."""
    return bits(self).contiguous().triu(_within(self, diagonal)).view(self.dtype)
