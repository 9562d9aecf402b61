"""The cross-entropy loss."""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import limits, rules
from foothill.composite.declaration import Gradients, composite
from foothill.composite.rules import TensorMeta, like


class _Loss(NamedTuple):
    input: Tensor
    target: Tensor
    weight: Tensor | None
    reduction: str
    ignore_index: int
    label_smoothing: float

    def labels(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's class, its weight, and whether the row counts. All are (N, 1)."""
        counts = (self.target != self.ignore_index)[:, None]
        classes = self.target[:, None].long() * counts
        weights = counts.float() if self.weight is None else self.weight.float()[classes] * counts
        return classes, weights, counts

    def smoothing(self) -> Tensor:
        """(C,): the weight that every counted row gives to each class."""
        ones = self.input.new_ones(self.input.shape[1], dtype=torch.float32)
        return (
            (ones if self.weight is None else self.weight.float())
            * self.label_smoothing
            / ones.numel()
        )


def _rule(a: _Loss) -> tuple[TensorMeta, ...]:
    rules.floats(input=a.input, weight=a.weight)
    rules.shape("input", a.input, (None, None))
    rules.between("the number of input's classes", a.input.shape[1], 1)
    rules.dtype("target", a.target, *rules.INDICES)
    rules.shape("target", a.target, a.input.shape[:1])
    rules.shape("weight", a.weight, a.input.shape[1:])
    rules.choice("reduction", a.reduction, ("mean", "sum", "none"))
    rules.between("label_smoothing", a.label_smoothing, 0, 1)
    loss = TensorMeta(a.target.shape if a.reduction == "none" else (1,), a.input.dtype)
    return loss, like(a.input), *[TensorMeta((0,), a.input.dtype)] * 2


def _backward(a: _Loss, grad: Tensor) -> Gradients:
    classes, weights, counts = a.labels()
    grad = grad.float()[:, None] / (weights.sum() if a.reduction == "mean" else 1)
    # The loss is -sum(wanted * log(softmax)), whose gradient is softmax * sum(wanted) - wanted.
    at_label = weights * (1 - a.label_smoothing)
    slopes = a.input.softmax(1, dtype=torch.float32) * (at_label + a.smoothing().sum())
    slopes = slopes.scatter_add_(1, classes, -at_label)
    if a.label_smoothing:
        slopes = slopes - a.smoothing()
    return {"input": (slopes * grad).masked_fill_(~counts, 0)}


@composite(
    rule=_rule,
    limits=[
        limits.every("input", "have 1 to 200000 rows", lambda x: 0 < len(x) <= 200_000),
        limits.types("target", torch.int64),
        limits.types("weight", torch.float32),
    ],
    backward=_backward,
    backward_limits=[
        limits.needs(
            "for a gradient, label_smoothing must be 0", lambda label_smoothing: not label_smoothing
        ),
        limits.needs(
            "for a gradient with reduction 'mean', weight and ignore_index must be the defaults",
            lambda reduction, weight, ignore_index: (
                reduction != "mean" or (weight is None and ignore_index == -100)
            ),
        ),
    ],
)
def cross_entropy_loss(a: _Loss) -> tuple[Tensor, ...]:
    """The loss of torch.nn.functional.cross_entropy, with the log-softmax beside it.

    Args:
        input: floats, (N, C).
        target: integers, (N,): each row's class, or `ignore_index`.
        weight: floats, (C,).
        reduction: 'mean', 'sum' or 'none'.

    Returns:
        loss: (N,) for 'none', and otherwise (1,). It has input's type, as the others do.
        log_softmax: (N, C).
        zloss, lse: empty.

    Readings:
        Sources differ on the shapes of the last two results, which a device does not compute.

    Outside check:
        Unchecked.
    """
    classes, weights, counts = a.labels()
    rules.indices("target", classes, 0, a.input.shape[1])
    log_softmax = a.input.log_softmax(1, dtype=torch.float32)
    # A difference of two logits, or the sum of the rows' losses, can overflow although the result
    # does not. So all that follows is scaled down by a power of two, which is exact.
    scale = 0.5 ** (len(a.input).bit_length() + 1)
    largest, log_total = a.input.amax(1, keepdim=True).float(), -log_softmax.amax(1, keepdim=True)

    def scaled_losses(logits: Tensor) -> Tensor:
        """scale * -log_softmax, for these logits of each row."""
        return (largest * scale).sub(logits, alpha=scale).add_(log_total, alpha=scale)

    losses = scaled_losses(a.input.gather(1, classes)) * weights * (1 - a.label_smoothing)
    if a.label_smoothing:
        losses += scaled_losses(a.input).mul_(a.smoothing()).sum(1, keepdim=True)
    losses.masked_fill_(~counts, 0)
    if a.reduction != "none":
        losses = losses.sum() / (weights.sum() if a.reduction == "mean" else 1)
    return losses / scale, log_softmax, a.input.new_empty(0), a.input.new_empty(0)
