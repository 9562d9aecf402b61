"""Activations, gated and plain."""

import torch
from torch import Tensor
from torch.nn import functional

from foothill import ops
from foothill.composite import limits, rules, undefined
from foothill.composite.declaration import Gradients, composite
from foothill.composite.rules import TensorMeta, like
from foothill.core.errors import AclError

FAST_GELU_SLOPE = 1.702
_GELU_FORMS = {0: "none", 1: "tanh"}
# From this far out, every activation is exactly ReLU. Clamping to it changes no slope, and keeps an
# infinite term from being multiplied by 0.
SATURATED = 1000.0


def _halved(name: str, x: Tensor, dim: int) -> TensorMeta:
    rules.floats(**{name: x})
    rules.rank(name, x, 1)
    rules.dimension("dim", dim, x.ndim)
    shape = list(x.shape)
    if shape[dim] % 2:
        raise AclError(f"{name} has shape {tuple(shape)}; its size along dim {dim} must be even")
    shape[dim] //= 2
    return TensorMeta(shape, x.dtype)


def _halves(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    x, size = x.float(), x.shape[dim] // 2
    return x.narrow(dim, 0, size), x.narrow(dim, size, size)


def _silu_slope(x: Tensor) -> Tensor:
    x = x.clamp(-SATURATED, SATURATED)
    sigmoid = x.sigmoid()
    return sigmoid * (1 + x * (1 - sigmoid))


def _gelu(x: Tensor, form: str) -> Tensor:
    """For a large x, GELU is x. PyTorch's kernel can overflow there, in x * (1 + erf)."""
    if x.ndim > 12:  # the most that oneDNN takes
        return _gelu(x.flatten(), form).view(x.shape)
    return torch.where(x > SATURATED, x, functional.gelu(x, approximate=form))


def _times_gelu_slope(grad: Tensor, x: Tensor, form: str) -> Tensor:
    bounded = x.float().clamp(-SATURATED, SATURATED)
    product: Tensor = torch.ops.aten.gelu_backward(grad.float(), bounded, approximate=form)
    return product


def _swiglu_rule(self: Tensor, dim: int) -> TensorMeta:
    return _halved("self", self, dim)


def _swiglu_backward(self: Tensor, dim: int, grad: Tensor) -> Gradients:
    return {"self": ops.swiglu.swiglu_backward(grad, self, dim)}


@composite(rule=_swiglu_rule, limits=[limits.ranks("self", 1, 8)], backward=_swiglu_backward)
def swiglu(self: Tensor, dim: int) -> Tensor:
    """y = a * sigmoid(a) * b, where a is the first half of `self` along `dim` and b the second.

    Args:
        self: floats, with an even size along `dim`.

    Returns:
        y: as `self`, with that size halved.

    Readings:
        An empty tensor gives an empty one, as a rank with no tokens needs.

    Outside check:
        Tested, with real callers' code.
    """
    y: Tensor = ops.swiglu.swiglu(self, dim)
    return y


def _swiglu_backward_rule(grad_output: Tensor, self: Tensor, dim: int) -> TensorMeta:
    rules.shape("grad_output", grad_output, _halved("self", self, dim).shape)
    rules.dtype("grad_output", grad_output, self.dtype)
    return like(self)


@composite(rule=_swiglu_backward_rule)
def swiglu_backward(grad_output: Tensor, self: Tensor, dim: int) -> Tensor:
    """The gradient of npu_swiglu.

    Args:
        grad_output: the gradient of y, as y.
        self, dim: as npu_swiglu took them.

    Returns:
        grad_input: as `self`.

    Outside check:
        Unchecked.
    """
    grad_input: Tensor = ops.swiglu.swiglu_backward(grad_output, self, dim)
    return grad_input


def _clipped_rule(x: Tensor, group_index: Tensor | None, dim: int, limit: float) -> TensorMeta:
    rules.dtype("group_index", group_index, torch.int64)
    rules.shape("group_index", group_index, (None,))
    rules.between("limit", limit, 0)
    return _halved("x", x, dim)


@composite(rule=_clipped_rule)
def clipped_swiglu(
    x: Tensor,
    group_index: Tensor | None,
    dim: int,
    alpha: float,
    limit: float,
    bias: float,
    interleaved: bool,
) -> Tensor:
    """a = min(a, limit);  b = clamp(b, -limit, limit);  y = a * sigmoid(alpha * a) * (b + bias).

    Args:
        x: floats, with an even size along `dim`.
        group_index: int64, (groups,): how many rows each group has. The dimensions before `dim`
            make up the rows, and those past the last group are undefined.
        interleaved: a is the even elements along `dim`, and b the odd ones. If it is false, they
            are the first half and the second.

    Returns:
        y: as x, with that size halved.

    Readings:
        Groups that have more rows than x are refused.

    Outside check:
        Golden.
    """
    dim %= x.ndim
    rows = x.shape[:dim].numel()
    counts = [rows]
    if group_index is not None:
        counts = rules.counts("group_index", group_index.tolist(), cumulative=False)
        rules.total("group_index", counts, rows, "x", exact=False)
    used = x.reshape(rows, *x.shape[dim:])[: sum(counts)]
    a, b = (used[:, 0::2].float(), used[:, 1::2].float()) if interleaved else _halves(used, 1)
    a = a.clamp(max=limit)
    y = (alpha * a).sigmoid_().mul_(a).mul_(b.clamp(-limit, limit).add_(bias))
    return undefined.padded(y, rows)


def _gelu_rule(self: Tensor, approximate: str) -> TensorMeta:
    rules.floats(self=self)
    rules.choice("approximate", approximate, _GELU_FORMS.values())
    return like(self)


def _gelu_backward(self: Tensor, approximate: str, grad: Tensor) -> Gradients:
    return {"self": _times_gelu_slope(grad, self, approximate)}


@composite(rule=_gelu_rule, limits=[limits.ranks("self", 0, 8)], backward=_gelu_backward)
def gelu(self: Tensor, approximate: str) -> Tensor:
    """GELU, in the form that is asked for.

    Args:
        self: floats of any shape.
        approximate: 'none' for the erf form, or 'tanh'.

    Returns:
        y: as `self`.

    Outside check:
        Tested.
    """
    return _gelu(self.float(), approximate)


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

    Outside check:
        Tested, with real callers' code.
    """
    return (FAST_GELU_SLOPE * self.float()).sigmoid_().mul_(self)


def _geglu_rule(self: Tensor, dim: int, approximate: int) -> tuple[TensorMeta, TensorMeta]:
    rules.choice("approximate", approximate, _GELU_FORMS)
    half = _halved("self", self, dim)
    return half, half


def _geglu_backward(
    self: Tensor, dim: int, approximate: int, activate_left: bool, grad: Tensor
) -> Gradients:
    form, order = _GELU_FORMS[approximate], 1 if activate_left else -1
    gate, other = _halves(self, dim)[::order]
    # Apply the slope first: grad * other may overflow even where the slope is 0. The slope can
    # also be a little above 1, so grad is halved until the end.
    grad_gate = _times_gelu_slope(grad.float() / 2, gate, form) * other * 2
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

    Outside check:
        Unchecked.
    """
    gate, other = _halves(self, dim)[:: 1 if activate_left else -1]
    activated = _gelu(gate, _GELU_FORMS[approximate])
    return activated * other, activated
