"""Softmax over attention's scores."""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import limits, rules
from foothill.composite.declaration import Gradients, composite
from foothill.composite.rules import TensorMeta, like

_HIDDEN_SCORE = -10000.0


class _Softmax(NamedTuple):
    x: Tensor
    mask: Tensor
    scale: float
    fixed_triu_mask: bool

    def hidden(self) -> Tensor:
        return self.mask.new_ones(self.x.shape[-2:]).triu(1) if self.fixed_triu_mask else self.mask

    def probabilities(self) -> Tensor:
        return (self.x.float() * self.scale).masked_fill_(self.hidden(), _HIDDEN_SCORE).softmax(-1)


def _rule(a: _Softmax) -> TensorMeta:
    rules.floats(x=a.x)
    rules.rank("x", a.x, 2)
    rules.dtype("mask", a.mask, torch.bool)
    rules.broadcasts("mask", a.mask, a.x.shape)
    return like(a.x)


def _backward(a: _Softmax, grad: Tensor) -> Gradients:
    y = a.probabilities()  # the result has been rounded
    of_scores = y * (grad - (y * grad).sum(-1, keepdim=True))
    return {"x": (of_scores * a.scale).masked_fill_(a.hidden(), 0)}


@composite(
    rule=_rule,
    limits=[
        limits.ranks("x", 4, 4),
        limits.every(
            "x",
            "end in two sizes that are multiples of 32, from 32 to 4096",
            lambda x: all(size % 32 == 0 and 32 <= size <= 4096 for size in x.shape[-2:]),
        ),
    ],
    backward=_backward,
)
def scaled_masked_softmax(a: _Softmax) -> Tensor:
    """y = softmax(x * scale) over the last dimension, with a score of -10000 where mask is true.

    That is not -inf, so a row that is all hidden gives equal probabilities.

    Args:
        x: floats, (B, N, Sq, Skv).
        mask: bool. It broadcasts to x.
        fixed_triu_mask: hides what is above the diagonal, in place of what mask would hide.

    Returns:
        y: as x.

    Readings:
        One source forbids fixed_triu_mask, but a caller passes it, so it is accepted. It is taken
            to replace mask, and not to add to it.

    Outside check:
        Unchecked.
    """
    return a.probabilities()
