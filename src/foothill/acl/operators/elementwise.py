"""Arithmetic on each element, with broadcasting."""

from torch import Tensor

from foothill.acl.composite_phase import aclnn
from foothill.composite import stock_rules
from foothill.composite.declaration import composite


@aclnn(
    "aclnnAdd(const aclTensor* self, const aclTensor* other, const aclScalar* alpha, "
    "aclTensor* out)"
)
@composite(rule=stock_rules.broadcast("self", "other"), mixes_types=True)
def add(self: Tensor, other: Tensor, alpha: float) -> Tensor:
    """out = self + alpha * other, with broadcasting."""
    return self + alpha * other


@aclnn("aclnnMul(const aclTensor* self, const aclTensor* other, aclTensor* out)")
@composite(rule=stock_rules.broadcast("self", "other"), mixes_types=True)
def mul(self: Tensor, other: Tensor) -> Tensor:
    """out = self * other, with broadcasting."""
    return self * other
