"""Activations."""

from torch import Tensor
from torch.nn import functional

from foothill.acl import small_kernels
from foothill.acl.composite_phase import aclnn
from foothill.composite import activations, mixed_types, stock_rules
from foothill.composite.declaration import composite

# The result has fractions even where self has none.
_FRACTIONS = stock_rules.like("self", types=mixed_types.REALS)


@aclnn("aclnnRelu(const aclTensor* self, aclTensor* out)")
@composite(rule=stock_rules.like("self"), mixes_types=True)
def relu(self: Tensor) -> Tensor:
    """out = max(self, 0)."""
    return self.relu()


@aclnn("aclnnSigmoid(const aclTensor* self, aclTensor* out)")
@composite(rule=_FRACTIONS, mixes_types=True)
def sigmoid(self: Tensor) -> Tensor:
    """out = 1 / (1 + exp(-self))."""
    return self.sigmoid()


@aclnn("aclnnSilu(const aclTensor* self, aclTensor* out)", kernel=small_kernels.unary("silu"))
@composite(rule=_FRACTIONS, mixes_types=True)
def silu(self: Tensor) -> Tensor:
    """out = self * sigmoid(self)."""
    return functional.silu(self)


@aclnn("aclnnHardsigmoid(const aclTensor* self, aclTensor* out)")
@composite(rule=_FRACTIONS, mixes_types=True)
def hardsigmoid(self: Tensor) -> Tensor:
    """out = clamp(self + 3, 0, 6) / 6."""
    return functional.hardsigmoid(self)


@aclnn("aclnnHardswish(const aclTensor* self, aclTensor* out)")
@composite(rule=_FRACTIONS, mixes_types=True)
def hardswish(self: Tensor) -> Tensor:
    """out = self * clamp(self + 3, 0, 6) / 6."""
    return functional.hardswish(self)


# PyTorch's own functions for the next four raise if a scalar is too large for float32.
@aclnn("aclnnLeakyRelu(const aclTensor* self, const aclScalar* slope, aclTensor* out)")
@composite(rule=_FRACTIONS, mixes_types=True)
def leaky_relu(self: Tensor, slope: float) -> Tensor:
    """out = self where it is above 0, and slope * self elsewhere."""
    return self.where(self > 0, slope * self)


@aclnn(
    "aclnnElu(const aclTensor* self, const aclScalar* alpha, const aclScalar* scale, "
    "const aclScalar* inputScale, aclTensor* out)"
)
@composite(rule=_FRACTIONS, mixes_types=True)
def elu(self: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    """out = scale * self where self is above 0, and scale * alpha * (exp(input_scale * self) - 1)
    elsewhere.
    """
    return scale * self.where(self > 0, alpha * (input_scale * self).expm1())


@aclnn(
    "aclnnSoftplus(const aclTensor* self, const aclScalar* beta, const aclScalar* threshold, "
    "aclTensor* out)"
)
@composite(rule=_FRACTIONS, mixes_types=True)
def softplus(self: Tensor, beta: float, threshold: float) -> Tensor:
    """out = log(1 + exp(beta * self)) / beta, or self where beta * self is above threshold."""
    scaled = beta * self
    smooth = scaled.logaddexp(self.new_zeros(())) / beta
    return self.where(scaled > self.new_tensor(threshold), smooth)


@aclnn(
    "aclnnInplaceThreshold(aclTensor* selfRef, const aclScalar* threshold, const aclScalar* value)"
)
@composite(rule=stock_rules.like("self"), mixes_types=True)
def thresholded(self: Tensor, threshold: float, value: float) -> Tensor:
    """out = value where self is at most threshold, and self elsewhere."""
    return self.new_tensor(value).where(self <= self.new_tensor(threshold), self)


aclnn(
    "aclnnGelu(const aclTensor* self, aclTensor* out)",
    constants={"approximate": "none"},
    summary="out = GELU of self, in its erf form.",
)(activations.gelu)

aclnn(
    "aclnnGeluV2(const aclTensor* self, int64_t approximate, aclTensor* out)",
    codes={"approximate": ["none", "tanh"]},
    summary="out = GELU of self. approximate is 0 for its erf form, or 1 for its tanh form.",
)(activations.gelu)

aclnn(
    "aclnnGeGluV3(const aclTensor* self, int64_t dim, int64_t approximate, bool activateLeft, "
    "aclTensor* out, aclTensor* gelu)",
    header="geglu",
    summary="gelu = GELU of the second half of self along dim, or with activateLeft of the first; "
    "out = gelu * the other half. approximate is 0 for the erf form, or 1 for the tanh form.",
)(activations.geglu)

aclnn(
    "aclnnSwiGlu(const aclTensor* x, int64_t dim, aclTensor* out)",
    renames={"x": "self"},
    kernel=small_kernels.swiglu,
)(activations.swiglu)
