"""RMSNorm, with or without a residual add."""

from collections.abc import Sequence

import torch
from torch import Tensor

from foothill import ops
from foothill.composite import kernels, limits, rules
from foothill.composite.declaration import Gradients, composite
from foothill.composite.rules import TensorMeta, like
from foothill.core.tensor.pytorch import spec_of
from foothill.ops.rms_norm import check_norm, rstd_of


def _rstd(name: str, x: Tensor, gamma: Tensor, epsilon: float) -> TensorMeta:
    """Checks x, which the call knows as `name`, and gamma. Returns rstd's shape and type."""
    specs = spec_of(name, x), spec_of("gamma", gamma)
    check_norm(*specs, epsilon)
    return TensorMeta(rstd_of(*specs).shape, torch.float32)


def _rule(self: Tensor, gamma: Tensor, epsilon: float) -> tuple[TensorMeta, ...]:
    return like(self), _rstd("self", self, gamma, epsilon)


def _backward(self: Tensor, gamma: Tensor, results: Sequence[Tensor], grad: Tensor) -> Gradients:
    grad_self, grad_gamma = ops.rms_norm.rms_norm_backward(grad, self, gamma, results[1])
    return {"self": grad_self, "gamma": grad_gamma}


@composite(
    rule=_rule,
    limits=[
        limits.ranks("self", 2, 8),
        limits.needs(
            "gamma must have the type of self, or float32",
            lambda self, gamma: gamma.dtype in (self.dtype, torch.float32),
        ),
        limits.needs(
            "gamma's shape must be the end of the shape of self",
            lambda self, gamma: gamma.shape == self.shape[-gamma.ndim :],
        ),
        limits.needs(
            "a row of self, which has as many elements as gamma, must fill at least 32 bytes",
            lambda self, gamma: gamma.numel() * self.element_size() >= 32,
        ).on("inference"),
    ],
    backward=_backward,
    takes_dtensors=True,
)
def rms_norm(self: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """rstd = 1 / sqrt(mean(self**2) + epsilon);  y = self * rstd * gamma.

    Args:
        self: floats.
        gamma: floats, with the trailing dimensions of `self` that the mean runs over.

    Returns:
        y: as `self`.
        rstd: float32, with 1s in place of gamma's dimensions.

    Outside check:
        Tested, with real callers' code.
    """
    return ops.rms_norm.rms_norm(self, gamma, epsilon=epsilon)


def _backward_rule(dy: Tensor, self: Tensor, gamma: Tensor, rstd: Tensor) -> tuple[TensorMeta, ...]:
    for name, tensor, wanted in [
        ("rstd", rstd, _rstd("self", self, gamma, 0)),
        ("dy", dy, like(self)),
    ]:
        rules.dtype(name, tensor, wanted.dtype)
        rules.shape(name, tensor, wanted.shape)
    return like(self), TensorMeta(gamma.shape, torch.float32)


@composite(rule=_backward_rule)
def rms_norm_backward(dy: Tensor, self: Tensor, gamma: Tensor, rstd: Tensor) -> tuple[Tensor, ...]:
    """The gradients of npu_rms_norm. It uses the rstd that is given, and so needs no epsilon.

    Args:
        dy: the gradient of y, as `self`.
        self, gamma, rstd: as npu_rms_norm took and returned them.

    Returns:
        dx: as `self`.
        dgamma: float32, of gamma's shape.

    Outside check:
        Unchecked.
    """
    return ops.rms_norm.rms_norm_backward(dy, self, kernels.converted(gamma, torch.float32), rstd)


def _add_rule(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float) -> tuple[TensorMeta, ...]:
    rstd = _rstd("x1", x1, gamma, epsilon)
    rules.dtype("x2", x2, x1.dtype)
    rules.shape("x2", x2, x1.shape)
    return like(x1), rstd, like(x1)


@composite(
    rule=_add_rule,
    limits=[
        limits.one_type("x1 gamma"),
        limits.not_empty("x1"),
        limits.types("x1 gamma", torch.float16, torch.float32).on("inference"),
    ],
    takes_dtensors=True,
)
def add_rms_norm(x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, ...]:
    """x = x1 + x2, and then npu_rms_norm of x.

    Args:
        x1, x2: floats of one type and shape.
        gamma: floats, with the trailing dimensions of x1 that the mean runs over.

    Returns:
        y, rstd: as from npu_rms_norm.
        x: as x1.

    Outside check:
        Tested, with real callers' code.
    """
    return ops.rms_norm.add_rms_norm(x1, x2, gamma, epsilon=epsilon)


def _gemma_rule(self: Tensor, gamma: Tensor, epsilon: float) -> tuple[TensorMeta, TensorMeta]:
    rules.floats(self=self, gamma=gamma)
    rules.rank("gamma", gamma, 1)
    rules.rank("self", self, gamma.ndim)
    rules.shape("gamma", gamma, self.shape[-gamma.ndim :])
    rules.between("epsilon", epsilon, 0)
    return like(self), TensorMeta((*self.shape[: -gamma.ndim], *[1] * gamma.ndim), torch.float32)


@composite(
    rule=_gemma_rule,
    limits=[
        limits.ranks("self", 1, 8),
        limits.one_type("self gamma"),
        limits.not_empty("self"),
        limits.contiguous("self gamma"),
    ],
)
def gemma_rms_norm(self: Tensor, gamma: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """rstd = 1 / sqrt(mean(self**2) + epsilon);  y = self * rstd * (1 + gamma).

    Args:
        self: floats.
        gamma: floats, with the trailing dimensions of `self` that the mean runs over.

    Returns:
        y: as `self`.
        rstd: float32, with 1s in place of gamma's dimensions.

    Outside check:
        Tested, with real callers' code.
    """
    rows = self.reshape(self.shape[: -gamma.ndim].numel(), gamma.numel())
    return ops.rms_norm.rms_norm(rows, 1 + gamma.float().flatten(), epsilon=epsilon)
