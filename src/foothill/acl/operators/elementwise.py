"""Arithmetic."""

from torch import Tensor

from foothill.acl import small_kernels
from foothill.acl.composite_phase import aclnn
from foothill.composite import stock_rules
from foothill.composite.declaration import composite
from foothill.composite.mixed_types import REALS


@aclnn(
    "aclnnInplaceAdd(aclTensor* selfRef, const aclTensor* other, const aclScalar* alpha)",
    kernel=small_kernels.scaled_sum(1, in_place=True),
)
@aclnn(
    "aclnnAdd(const aclTensor* self, const aclTensor* other, const aclScalar* alpha, "
    "aclTensor* out)",
    kernel=small_kernels.scaled_sum(1),
)
@composite(rule=stock_rules.broadcast("self", "other"), mixes_types=True)
def add(self: Tensor, other: Tensor, alpha: float) -> Tensor:
    """out = self + alpha * other, with broadcasting."""
    return self + alpha * other


@aclnn(
    "aclnnInplaceAdds(aclTensor* selfRef, const aclScalar* other, const aclScalar* alpha)",
    header="add",
)
@composite(rule=stock_rules.like("self"), mixes_types=True)
def add_scalar(self: Tensor, other: float, alpha: float) -> Tensor:
    """out = self + alpha * other."""
    return self + alpha * self.new_tensor(other)


@aclnn(
    "aclnnInplaceSub(aclTensor* selfRef, const aclTensor* other, const aclScalar* alpha)",
    kernel=small_kernels.scaled_sum(-1, in_place=True),
)
@aclnn(
    "aclnnSub(const aclTensor* self, const aclTensor* other, const aclScalar* alpha, "
    "aclTensor* out)",
    kernel=small_kernels.scaled_sum(-1),
)
@composite(rule=stock_rules.broadcast("self", "other"), mixes_types=True)
def sub(self: Tensor, other: Tensor, alpha: float) -> Tensor:
    """out = self - alpha * other, with broadcasting."""
    return self - alpha * other


@aclnn(
    "aclnnInplaceSubs(aclTensor* selfRef, const aclScalar* other, const aclScalar* alpha)",
    header="sub",
)
@composite(rule=stock_rules.like("self"), mixes_types=True)
def sub_scalar(self: Tensor, other: float, alpha: float) -> Tensor:
    """out = self - alpha * other."""
    return self - alpha * self.new_tensor(other)


@aclnn(
    "aclnnInplaceMul(aclTensor* selfRef, const aclTensor* other)",
    kernel=small_kernels.binary("multiply", in_place=True),
)
@aclnn(
    "aclnnMul(const aclTensor* self, const aclTensor* other, aclTensor* out)",
    kernel=small_kernels.binary("multiply"),
)
@composite(rule=stock_rules.broadcast("self", "other"), mixes_types=True)
def mul(self: Tensor, other: Tensor) -> Tensor:
    """out = self * other, with broadcasting."""
    return self * other


@aclnn(
    "aclnnInplaceMuls(aclTensor* selfRef, const aclScalar* other)",
    header="mul",
    kernel=small_kernels.scaling(in_place=True),
)
@aclnn(
    "aclnnMuls(const aclTensor* self, const aclScalar* other, aclTensor* out)",
    header="mul",
    kernel=small_kernels.scaling(),
)
@composite(rule=stock_rules.like("self"), mixes_types=True)
def mul_scalar(self: Tensor, other: float) -> Tensor:
    """out = self * other."""
    return self * other


@aclnn(
    "aclnnInplaceDiv(aclTensor* selfRef, const aclTensor* other)",
    kernel=small_kernels.binary("divide", in_place=True),
)
@aclnn(
    "aclnnDiv(const aclTensor* self, const aclTensor* other, aclTensor* out)",
    kernel=small_kernels.binary("divide"),
)
@composite(rule=stock_rules.broadcast("self", "other", types=REALS), mixes_types=True)
def div(self: Tensor, other: Tensor) -> Tensor:
    """out = self / other, with broadcasting. It is true division, into floats."""
    return self / other


@aclnn("aclnnInplaceDivs(aclTensor* selfRef, const aclScalar* other)", header="div")
@composite(rule=stock_rules.like("self", types=REALS), mixes_types=True)
def div_scalar(self: Tensor, other: float) -> Tensor:
    """out = self / other."""
    return self / other


@aclnn("aclnnInplacePowTensorTensor(aclTensor* selfRef, const aclTensor* exponent)")
@composite(rule=stock_rules.broadcast("self", "exponent", types=REALS), mixes_types=True)
def power(self: Tensor, exponent: Tensor) -> Tensor:
    """out = pow(self, exponent), with broadcasting."""
    return self.pow(exponent)


@aclnn(
    "aclnnPowScalarTensor(const aclScalar* self, const aclTensor* exponent, aclTensor* out)",
    header="pow",
)
@composite(rule=stock_rules.like("exponent", types=REALS), mixes_types=True)
def power_of_scalar(self: float, exponent: Tensor) -> Tensor:
    """out = pow(self, exponent)."""
    return exponent.new_tensor(self).pow(exponent)
