"""Activations, gated and plain."""

import torch
from torch import Tensor
from torch.nn import functional

from foothill import ops
from foothill.composite import limits, rules
from foothill.composite.declaration import Gradients, composite
from foothill.composite.rules import TensorMeta, like
from foothill.core.errors import AclError

FAST_GELU_SLOPE = 1.702
_GELU_FORMS = {0: "none", 1: "tanh"}
# From this far out, every activation is exactly ReLU. Clamping to it changes no slope, and keeps an
# infinite term from being multiplied by 0.
SATURATED = 1000.0


def _halved(self: Tensor, dim: int) -> TensorMeta:
    rules.floats(self=self)
    rules.rank("self", self, 1)
    rules.dimension("dim", dim, self.ndim)
    shape = list(self.shape)
    if shape[dim] % 2:
        raise AclError(f"self has shape {tuple(shape)}; its size along dim {dim} must be even")
    shape[dim] //= 2
    return TensorMeta(shape, self.dtype)


def _halves(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    x, size = x.float(), x.shape[dim] // 2
    return x.narrow(dim, 0, size), x.narrow(dim, size, size)


def _silu_slope(x: Tensor) -> Tensor:
    x = x.clamp(-SATURATED, SATURATED)
    sigmoid = x.sigmoid()
    return sigmoid * (1 + x * (1 - sigmoid))


def _gelu(x: Tensor, form: str) -> Tensor:
    """For a large x, GELU is x. PyTorch's kernel can overflow there, in x * (1 + erf)."""
    return torch.where(x > SATURATED, x, functional.gelu(x, approximate=form))


def _swiglu_backward(self: Tensor, dim: int, grad: Tensor) -> Gradients:
    return {"self": ops.swiglu.swiglu_backward(grad, self, dim)}


@composite(rule=_halved, limits=[limits.ranks("self", 1, 8)], backward=_swiglu_backward)
def swiglu(self: Tensor, dim: int) -> Tensor:
    """y = a * sigmoid(a) * b, where a is the first half of `self` along `dim` and b the second.

    Args:
        self: floats, with an even size along `dim`.

    Returns:
        y: as `self`, with that size halved.

    Readings:
        An empty tensor gives an empty one, as a rank with no tokens needs.
    """
    y: Tensor = ops.swiglu.swiglu(self, dim)
    return y


def _fast_gelu_rule(self: Tensor) -> TensorMeta:
    rules.floats(self=self)
    return like(self)


def _fast_gelu_backward(self: Tensor, grad: Tensor) -> Gradients:
    return {"self": grad * _silu_slope(FAST_GELU_SLOPE * self.float())}


@composite(rule=_fast_gelu_rule, limits=[limits.ranks("self", 0, 8)], backward=_fast_gelu_backward)
def fast_gelu(self: Tensor) -> Tensor:
    """y = self * sigmoid(1.702 * self). `torch_npu.fast_gelu` is another name for it.

    Args:
        self: floats of any shape.

    Returns:
        y: as `self`.
    """
    return (FAST_GELU_SLOPE * self.float()).sigmoid_().mul_(self)


def _geglu_rule(self: Tensor, dim: int, approximate: int) -> tuple[TensorMeta, TensorMeta]:
    rules.choice("approximate", approximate, _GELU_FORMS)
    half = _halved(self, dim)
    return half, half


def _geglu_backward(
    self: Tensor, dim: int, approximate: int, activate_left: bool, grad: Tensor
) -> Gradients:
    form, order = _GELU_FORMS[approximate], 1 if activate_left else -1
    gate, other = _halves(self, dim)[::order]
    # Apply the slope first: grad * other may overflow even where the slope is 0. The slope can
    # also be a little above 1, so grad is halved until the end.
    bounded = gate.clamp(-SATURATED, SATURATED)
    grad_gate = (
        torch.ops.aten.gelu_backward(grad.float() / 2, bounded, approximate=form) * other * 2
    )
    grad_other = grad * _gelu(gate, form)
    return {"self": torch.cat([grad_gate, grad_other][::order], dim)}


@composite(rule=_geglu_rule, limits=[limits.ranks("self", 1, 8)], backward=_geglu_backward)
def geglu(self: Tensor, dim: int, approximate: int, activate_left: bool) -> tuple[Tensor, ...]:
    """g = gelu(one half of `self` along `dim`);  y = g * the other half.

    Args:
        self: floats, with an even size along `dim`.
        approximate: 1 for GELU's tanh form, and 0 for its erf form.
        activate_left: by default it is the second half that is activated.

    Returns:
        y, g: each as `self`, with that size halved.

    Readings:
        The second result is taken to be exactly g.
    """
    gate, other = _halves(self, dim)[:: 1 if activate_left else -1]
    activated = _gelu(gate, _GELU_FORMS[approximate])
    return activated * other, activated
