"""Comparisons and bounds."""

import torch
from torch import Tensor

from foothill.acl.composite_phase import aclnn
from foothill.composite import any_type, mixed_types, stock_rules
from foothill.composite.declaration import composite
from foothill.composite.rules import TensorMeta
from foothill.core.errors import AclError


def _equal_rule(self: Tensor, other: Tensor, out_dtype: torch.dtype) -> TensorMeta:
    mixed_types.check_comparable(self=self, other=other)
    shape = stock_rules.common_shape({"self": self.shape, "other": other.shape})
    return TensorMeta(shape, out_dtype)


@aclnn("aclnnInplaceEqTensor(aclTensor* selfRef, const aclTensor* other)")
@aclnn("aclnnEqTensor(const aclTensor* self, const aclTensor* other, aclTensor* out)")
@composite(rule=_equal_rule)
def equal(self: Tensor, other: Tensor) -> Tensor:
    """out = 1 where self equals other, and 0 elsewhere, with broadcasting. The types may differ."""
    return torch.eq(*mixed_types.comparable(self, other))


def _greater_rule(self: Tensor, out_dtype: torch.dtype) -> TensorMeta:
    mixed_types.check_comparable(self=self)
    return TensorMeta(self.shape, out_dtype)


@aclnn("aclnnGtScalar(const aclTensor* self, const aclScalar* other, aclTensor* out)")
@composite(rule=_greater_rule)
def greater(self: Tensor, other: float) -> Tensor:
    """out = 1 where self is above other, and 0 elsewhere. The types may differ."""
    is_integer = isinstance(other, int) and other in any_type.integer_range(torch.int64)
    bound = any_type.scalar(other, torch.int64 if is_integer else torch.float64)
    return torch.gt(*mixed_types.comparable(self, bound))


def _clamp_rule(
    self: Tensor, min: float | None, max: float | None, out_dtype: torch.dtype
) -> TensorMeta:
    if min is None and max is None:
        raise AclError("min and max are both null; at least one must be given")
    return TensorMeta(self.shape, out_dtype)


@aclnn(
    "aclnnInplaceClampMax(aclTensor* selfRef, const aclScalar* max)",
    header="clamp",
    constants={"min": None},
    summary="selfRef = selfRef, lowered to max where it is above that.",
)
@aclnn(
    "aclnnClampMin(const aclTensor* self, const aclScalar* min, aclTensor* out)",
    header="clamp",
    constants={"max": None},
    summary="out = self, raised to min where it is below that.",
)
@aclnn(
    "aclnnClamp(const aclTensor* self, const aclScalar* minOptional, const aclScalar* maxOptional, "
    "aclTensor* out)"
)
@composite(rule=_clamp_rule, mixes_types=True)
def clamp(self: Tensor, min: float | None, max: float | None) -> Tensor:
    """out = self, raised to min and then lowered to max. One of those must be given."""
    lowest, highest = (None if bound is None else self.new_tensor(bound) for bound in (min, max))
    return self.clamp(lowest, highest)
