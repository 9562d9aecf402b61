"""Indexing. An index tensor is int32 or int64, and is checked by the second phase."""

import torch
from torch import Tensor

from foothill.acl import small_kernels
from foothill.acl.composite_phase import aclnn
from foothill.composite import any_type, rules
from foothill.composite.any_type import bits, copied
from foothill.composite.declaration import composite
from foothill.composite.rules import TensorMeta
from foothill.core.errors import AclError


def _selected_shape(self: Tensor, dim: int, index: Tensor) -> list[int]:
    rules.has_dimension("self", self, dim)
    rules.dtype("index", index, *rules.INDICES)
    rules.shape("index", index, (None,), ())
    return rules.resized(self, dim, index.numel())


def _select_rule(self: Tensor, dim: int, index: Tensor, out_dtype: torch.dtype) -> TensorMeta:
    return copied("self", self, _selected_shape(self, dim, index), out_dtype)


@aclnn(
    "aclnnGatherV2(const aclTensor* self, int64_t dim, const aclTensor* index, aclTensor* out)",
    kernel=small_kernels.index_select,
)
@aclnn(
    "aclnnIndexSelect(const aclTensor* self, int64_t dim, const aclTensor* index, aclTensor* out)",
    kernel=small_kernels.index_select,
)
@composite(rule=_select_rule)
def index_select(self: Tensor, dim: int, index: Tensor) -> Tensor:
    """out[i] = self[index[i]], along dim. index is a vector, with nothing negative."""
    rules.indices("index", index, 0, self.shape[dim])
    return bits(self).index_select(dim, index).view(self.dtype)


def _copy_rule(self: Tensor, dim: int, index: Tensor, source: Tensor) -> TensorMeta:
    rules.shape("source", source, _selected_shape(self, dim, index))
    return copied("source", source, self.shape, self.dtype)


@aclnn(
    "aclnnInplaceIndexCopy(aclTensor* selfRef, int64_t dim, const aclTensor* index, "
    "const aclTensor* source)",
    kernel=small_kernels.index_copy,
)
@composite(rule=_copy_rule)
def index_copy(self: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """self[index[i]] = source[i], along dim. index is a vector, with nothing negative. It may name
    a place twice only for equal slices, since the order of the writes is not defined.
    """
    rules.indices("index", index, 0, self.shape[dim])
    slices = bits(source.to(self.dtype))
    result = bits(self).index_copy(dim, index.long(), slices)
    if not result.index_select(dim, index).equal(slices):
        raise AclError("index names a place twice, for slices of source that differ")
    return result.view(self.dtype)


def _fill_rule(self: Tensor, dim: int, index: list[int], value: float) -> TensorMeta:
    rules.has_dimension("self", self, dim)
    for place in index:
        rules.between("an entry of index", place, -self.shape[dim], self.shape[dim] - 1)
    any_type.check_scalar("value", value, self.dtype)
    return rules.like(self)


@aclnn(
    "aclnnInplaceIndexFillTensor(aclTensor* selfRef, int64_t dim, const aclIntArray* index, "
    "const aclScalar* value)"
)
@composite(rule=_fill_rule)
def index_fill(self: Tensor, dim: int, index: list[int], value: float) -> Tensor:
    """self[index[i]] = value, along dim. A negative entry counts from the end."""
    places, filler = self.new_tensor(index, dtype=torch.int64), any_type.scalar(value, self.dtype)
    return bits(self).index_fill(dim, places, bits(filler)).view(self.dtype)
