"""Layer and group norms."""

import math

import torch
from torch import Tensor

from foothill.acl.composite_phase import aclnn
from foothill.acl.outputs import SharedOutputs
from foothill.composite import rules
from foothill.composite.declaration import composite
from foothill.composite.rules import TensorMeta
from foothill.core.errors import AclError
from foothill.core.tensor import View

Results = tuple[Tensor, Tensor, Tensor]


def _results(
    self: Tensor, eps: float, out_dtype: torch.dtype, statistic_shape: list[int]
) -> tuple[TensorMeta, ...]:
    rules.floats(self=self)
    rules.between("eps", eps, 0)
    statistic = TensorMeta(statistic_shape, torch.float32)
    return TensorMeta(self.shape, out_dtype), statistic, statistic


def _standardized(rows: Tensor, eps: float) -> Results:
    """Each row with a mean of 0 and a variance of 1, and the mean and rstd that made it so."""
    mean = rows.mean(-1, keepdim=True)
    centred = rows - mean
    rstd = (centred.square().mean(-1, keepdim=True) + eps).rsqrt()
    return centred * rstd, mean, rstd


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    scaled = x if weight is None else x * weight
    return scaled if bias is None else scaled + bias


def _layer_rule(
    self: Tensor,
    normalized_shape: list[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    out_dtype: torch.dtype,
) -> tuple[TensorMeta, ...]:
    rank = len(normalized_shape)
    if not rank or list(self.shape[-rank:]) != normalized_shape:
        raise AclError(
            f"normalized_shape is {tuple(normalized_shape)}; it must be one or more of the last "
            f"sizes of self, {tuple(self.shape)}"
        )
    rules.shape("weight", weight, normalized_shape)
    rules.shape("bias", bias, normalized_shape)
    return _results(self, eps, out_dtype, [*self.shape[:-rank], *[1] * rank])


@aclnn(
    "aclnnLayerNorm(const aclTensor* self, const aclIntArray* normalizedShape, "
    "const aclTensor* weightOptional, const aclTensor* biasOptional, double eps, aclTensor* out, "
    "aclTensor* meanOptional, aclTensor* rstdOptional)"
)
@composite(rule=_layer_rule, mixes_types=True)
def layer_norm(
    self: Tensor,
    normalized_shape: list[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Results:
    """out = (self - mean) * rstd * weight + bias, where rstd = 1 / sqrt(variance + eps), over the
    last dimensions, whose sizes are normalized_shape. mean and rstd are float32.
    """
    standard, mean, rstd = _standardized(self.flatten(-len(normalized_shape)), eps)
    return _affine(standard.reshape(self.shape), weight, bias), mean, rstd


def _group_rule(
    self: Tensor,
    gamma: Tensor | None,
    beta: Tensor | None,
    batch_size: int,
    channels: int,
    area: int,
    groups: int,
    eps: float,
    out_dtype: torch.dtype,
) -> tuple[TensorMeta, ...]:
    rules.rank("self", self, 2)
    rules.choice("batch_size", batch_size, [self.shape[0]])
    rules.choice("channels", channels, [self.shape[1]])
    rules.choice("area", area, [math.prod(self.shape[2:])])
    if not 0 < groups <= channels or channels % groups:
        raise AclError(f"groups is {groups}; it must be a divisor of channels, {channels}")
    rules.shape("gamma", gamma, (channels,))
    rules.shape("beta", beta, (channels,))
    return _results(self, eps, out_dtype, [batch_size, groups])


def _overlap_as_in_llama_cpp(mean: View, rstd: View) -> bool:
    """It takes the number of elements in mean for its bytes, and reads neither output."""
    return rstd.address - mean.address == mean.spec.size and rstd.spec.strides == mean.spec.strides


@aclnn(
    "aclnnGroupNorm(const aclTensor* self, const aclTensor* gammaOptional, "
    "const aclTensor* betaOptional, int64_t batchSize, int64_t channels, int64_t area, "
    "int64_t groups, double eps, aclTensor* out, aclTensor* mean, aclTensor* rstd)",
    shared_outputs=SharedOutputs(
        "mean",
        "rstd",
        _overlap_as_in_llama_cpp,
        "For llama.cpp, rstd may begin exactly batchSize * groups bytes after mean, with the same "
        "strides. It then overwrites part of mean.",
    ),
)
@composite(rule=_group_rule, mixes_types=True)
def group_norm(
    self: Tensor,
    gamma: Tensor | None,
    beta: Tensor | None,
    batch_size: int,
    channels: int,
    area: int,
    groups: int,
    eps: float,
) -> Results:
    """out = (self - mean) * rstd * gamma + beta, where rstd = 1 / sqrt(variance + eps), over each
    group. self is (batch_size, channels, ...), with area elements in a channel. gamma and beta are
    (channels,), and mean and rstd are float32 (batch_size, groups).
    """
    rows = self.reshape(batch_size, groups, channels // groups * area)
    standard, mean, rstd = _standardized(rows, eps)
    channels_last = standard.reshape(batch_size, channels, area).mT
    return _affine(channels_last, gamma, beta).mT, mean, rstd
