"""Softmax."""

import torch
from torch import Tensor

from foothill.acl.composite_phase import aclnn
from foothill.composite import rules, stock_rules
from foothill.composite.declaration import composite
from foothill.composite.mixed_types import REALS
from foothill.composite.rules import TensorMeta


@aclnn("aclnnSoftmax(const aclTensor* self, int64_t dim, aclTensor* out)")
@composite(rule=stock_rules.like("self", "dim", types=REALS), mixes_types=True)
def softmax(self: Tensor, dim: int) -> Tensor:
    """out = exp(self) / the sum of exp(self) along dim. A row that is all -inf gives NaN."""
    return self.softmax(dim)


@aclnn("aclnnLogSoftmax(const aclTensor* self, int64_t dim, aclTensor* out)", header="logsoftmax")
@composite(rule=stock_rules.like("self", "dim", types=REALS), mixes_types=True)
def log_softmax(self: Tensor, dim: int) -> Tensor:
    """out = self - log(the sum of exp(self) along dim)."""
    return self.log_softmax(dim)


def _cross_entropy_rule(
    logits: Tensor, labels: Tensor, out_dtype: torch.dtype
) -> tuple[TensorMeta, TensorMeta]:
    rules.dtype("logits", logits, *REALS)
    rules.shape("logits", logits, (None, None))
    rules.shape("labels", labels, logits.shape)
    return TensorMeta(logits.shape[:1], out_dtype), TensorMeta(logits.shape, out_dtype)


@aclnn(
    "aclnnSoftmaxCrossEntropyWithLogits(const aclTensor* logits, const aclTensor* labels, "
    "aclTensor* loss, aclTensor* backprop)"
)
@composite(rule=_cross_entropy_rule, mixes_types=True)
def cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """loss = -(the sum of labels * log_softmax(logits) in each row); backprop = softmax(logits) -
    labels. The inputs are (N, C), and the outputs share a type.
    """
    return -(labels * logits.log_softmax(1)).sum(1), logits.softmax(1) - labels
