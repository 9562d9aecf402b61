"""Reductions and sorting."""

import math

import torch
from torch import Tensor

from foothill.acl.composite_phase import aclnn
from foothill.composite import mixed_types, rules, stock_rules
from foothill.composite.declaration import composite
from foothill.composite.mixed_types import REALS
from foothill.composite.rules import TensorMeta
from foothill.core.errors import AclError


@aclnn(
    "aclnnReduceSum(const aclTensor* self, const aclIntArray* dims, bool keepDim, "
    "aclDataType dtype, aclTensor* out)"
)
@composite(rule=stock_rules.reduce("self", "dims", "keep_dim", dtype="dtype"), mixes_types=True)
def reduce_sum(self: Tensor, dims: list[int], keep_dim: bool) -> Tensor:
    """out = the sum of self over dims, as dtype. Empty dims means all."""
    return self.sum(dims, keep_dim)


@aclnn(
    "aclnnMean(const aclTensor* self, const aclIntArray* dims, bool keepDim, aclDataType dtype, "
    "aclTensor* out)"
)
@composite(
    rule=stock_rules.reduce("self", "dims", "keep_dim", dtype="dtype", types=REALS),
    mixes_types=True,
)
def mean(self: Tensor, dims: list[int], keep_dim: bool) -> Tensor:
    """out = the mean of self over dims, as dtype. Empty dims means all."""
    return self.mean(dims, keep_dim)


def _refuse_empty(self: Tensor, dims: list[int], result: str) -> None:
    if not self.numel() and not all(self.shape[dim] for dim in dims or range(self.ndim)):
        raise AclError(f"self has shape {tuple(self.shape)}; an empty dimension has no {result}")


def _norm_rule(
    self: Tensor, p: float, dims: list[int], keep_dim: bool, out_dtype: torch.dtype
) -> TensorMeta:
    result = stock_rules.reduce("self", "dims", "keep_dim", types=REALS)(locals())
    if math.isnan(p):
        raise AclError("p is nan; it must be a number")
    if not 0 <= p < math.inf:
        _refuse_empty(self, dims, f"norm when p is {p}")
    return result


@aclnn(
    "aclnnNorm(const aclTensor* self, const aclScalar* p, const aclIntArray* dims, bool keepDim, "
    "aclTensor* out)"
)
@composite(rule=_norm_rule, mixes_types=True)
def norm(self: Tensor, p: float, dims: list[int], keep_dim: bool) -> Tensor:
    """out = the p-norm of self over dims, as torch.linalg.vector_norm. Empty dims means all."""
    # PyTorch adds the powers one by one, which loses too much of a long row in float32.
    result: Tensor = torch.linalg.vector_norm(self.double(), float(p), dims or None, keep_dim)
    return result


@aclnn("aclnnCumsum(const aclTensor* self, int64_t dim, aclDataType dtype, aclTensor* out)")
@composite(rule=stock_rules.like("self", "dim", dtype="dtype"), mixes_types=True)
def cumsum(self: Tensor, dim: int) -> Tensor:
    """out = the running sum of self along dim, as dtype."""
    return self.cumsum(dim)


def _argmax_rule(self: Tensor, dim: int, keep_dim: bool, out_dtype: torch.dtype) -> TensorMeta:
    result = stock_rules.reduce("self", "dim", "keep_dim", types=rules.INDICES)(locals())
    mixed_types.check_comparable(self=self)
    _refuse_empty(self, [dim], "largest element")
    return result


@aclnn(
    "aclnnArgMax(const aclTensor* self, int64_t dim, bool keepDim, aclTensor* out)", header="argmax"
)
@composite(rule=_argmax_rule)
def argmax(self: Tensor, dim: int, keep_dim: bool) -> Tensor:
    """out = the place of the first largest element along dim, as int32 or int64. NaN is largest."""
    return mixed_types.comparable(self)[0].argmax(dim, keep_dim)


def _argsort_rule(self: Tensor, dim: int, out_dtype: torch.dtype) -> TensorMeta:
    result = stock_rules.like("self", "dim", types=[torch.int64])(locals())
    mixed_types.check_comparable(self=self)
    return result


@aclnn("aclnnArgsort(const aclTensor* self, int64_t dim, bool descending, aclTensor* out)")
@composite(rule=_argsort_rule)
def argsort(self: Tensor, dim: int, descending: bool) -> Tensor:
    """out = the places that sort self along dim, as int64. It is stable, and NaN is largest."""
    return mixed_types.comparable(self)[0].argsort(dim=dim, descending=descending, stable=True)
