"""Functions of one tensor."""

from torch import Tensor

from foothill.acl import small_kernels
from foothill.acl.composite_phase import aclnn
from foothill.composite import mixed_types, stock_rules
from foothill.composite.declaration import composite

# The result has fractions even where self has none.
_FRACTIONS = stock_rules.like("self", types=mixed_types.REALS)


@aclnn("aclnnAbs(const aclTensor* self, aclTensor* out)")
@composite(rule=stock_rules.like("self"), mixes_types=True)
def absolute(self: Tensor) -> Tensor:
    """out = abs(self)."""
    return self.abs()


@aclnn("aclnnNeg(const aclTensor* self, aclTensor* out)")
@composite(rule=stock_rules.like("self"), mixes_types=True)
def neg(self: Tensor) -> Tensor:
    """out = -self."""
    return -self


@aclnn("aclnnSign(const aclTensor* self, aclTensor* out)")
@composite(rule=stock_rules.like("self"), mixes_types=True)
def sign(self: Tensor) -> Tensor:
    """out = -1, 0 or 1, by the sign of self. A NaN gives 0."""
    return self.sign()


@aclnn("aclnnSqrt(const aclTensor* self, aclTensor* out)")
@composite(rule=_FRACTIONS, mixes_types=True)
def sqrt(self: Tensor) -> Tensor:
    """out = sqrt(self)."""
    return self.sqrt()


@aclnn("aclnnInplaceExp(aclTensor* selfRef)")
@aclnn("aclnnExp(const aclTensor* self, aclTensor* out)")
@composite(rule=_FRACTIONS, mixes_types=True)
def exp(self: Tensor) -> Tensor:
    """out = exp(self)."""
    return self.exp()


@aclnn("aclnnLog(const aclTensor* self, aclTensor* out)")
@composite(rule=_FRACTIONS, mixes_types=True)
def log(self: Tensor) -> Tensor:
    """out = the natural logarithm of self."""
    return self.log()


@aclnn("aclnnInplaceSin(aclTensor* selfRef)")
@aclnn("aclnnSin(const aclTensor* self, aclTensor* out)", kernel=small_kernels.unary("sine"))
@composite(rule=_FRACTIONS, mixes_types=True)
def sin(self: Tensor) -> Tensor:
    """out = sin(self)."""
    return self.sin()


@aclnn("aclnnInplaceCos(aclTensor* selfRef)")
@aclnn("aclnnCos(const aclTensor* self, aclTensor* out)", kernel=small_kernels.unary("cosine"))
@composite(rule=_FRACTIONS, mixes_types=True)
def cos(self: Tensor) -> Tensor:
    """out = cos(self)."""
    return self.cos()


@aclnn("aclnnTanh(const aclTensor* self, aclTensor* out)")
@composite(rule=_FRACTIONS, mixes_types=True)
def tanh(self: Tensor) -> Tensor:
    """out = tanh(self)."""
    return self.tanh()
