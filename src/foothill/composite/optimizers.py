"""One step of an optimiser, for one parameter."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, NoReturn

import torch
from torch import Tensor

from foothill.composite import kernels, rules
from foothill.composite.declaration import composite
from foothill.core.errors import AclError

# A parameter is updated about so many elements at a time, so that it is never widened whole.
_PIECE = 2**17


class _AdamW(NamedTuple):
    beta1_power: float
    beta2_power: float
    lr: float
    weight_decay: float
    beta1: float
    beta2: float
    epsilon: float
    grad: Tensor
    max_grad_norm: Tensor | None
    amsgrad: bool | None
    maximize: bool | None

    @property
    def corrections(self) -> tuple[float, float]:
        """What m and v are divided by, to undo their bias towards 0."""
        return 1 - self.beta1_power * self.beta1, 1 - self.beta2_power * self.beta2


class _Adam(NamedTuple):
    beta1_power: float
    beta2_power: float
    lr: float
    beta1: float
    beta2: float
    epsilon: float
    grad: Tensor
    use_nesterov: bool | None


def _floats_like(var: Tensor, **tensors: Tensor | None) -> None:
    rules.floats(var=var, **tensors)
    for name, tensor in tensors.items():
        rules.shape(name, tensor, var.shape)


def _moments(a: _Adam | _AdamW, m: Tensor, v: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
    mean = a.beta1 * m.float() + (1 - a.beta1) * grad
    return mean, a.beta2 * v.float() + (1 - a.beta2) * grad * grad


def _in_pieces(
    update: Callable[..., None], var: Tensor, m: Tensor, v: Tensor, read: dict[str, Tensor]
) -> None:
    kernels.refuse_overlap({"var": var, "m": m, "v": v}, read)
    tensors = torch.atleast_1d([var, m, v, *read.values()])
    rows = max(_PIECE // max(var.shape[1:].numel(), 1), 1)
    for pieces in zip(*[tensor.split(rows) for tensor in tensors], strict=True):
        update(*pieces)


def _adam_w_rule(a: _AdamW, var: Tensor, m: Tensor, v: Tensor) -> None:
    _floats_like(var, grad=a.grad, max_grad_norm=a.max_grad_norm, m=m, v=v)
    if a.amsgrad and a.max_grad_norm is None:
        raise AclError("max_grad_norm is None; amsgrad needs it")
    for number, correction in enumerate(a.corrections, 1):
        if correction == 0:
            raise AclError(f"beta{number}_power * beta{number} is 1; the step would divide by 0")


def _adam_w(a: _AdamW, var: Tensor, m: Tensor, v: Tensor, grad: Tensor, *floor: Tensor) -> None:
    grad = -grad.float() if a.maximize else grad.float()
    mean, square = _moments(a, m, v, grad)
    first, second = a.corrections
    root = ((square.maximum(*floor) if floor else square) / second).sqrt_().add_(a.epsilon)
    var.copy_((1 - a.lr * a.weight_decay) * var.float() - a.lr / first * mean / root)
    m.copy_(mean)
    v.copy_(square)


@composite(rule=_adam_w_rule)
def apply_adam_w(a: _AdamW, var: Tensor, m: Tensor, v: Tensor) -> None:
    """A step of AdamW, in place. As on a device, it must be called with `out=(var, m, v)`.

    m = beta1 * m + (1 - beta1) * g;  v = beta2 * v + (1 - beta2) * g**2;
    var = (1 - lr * weight_decay) * var - lr * (m / c1) / (sqrt(v / c2) + epsilon), where
    c1 = 1 - beta1_power * beta1 and c2 = 1 - beta2_power * beta2.

    Args:
        beta1_power, beta2_power: each beta to the power of step - 1, so 1 in the first step.
        grad: floats. It is g, or -g with maximize.
        max_grad_norm: floats. With amsgrad, the greater of it and v stands under the root.
        var, m, v: floats. All the tensors have one shape.

    Returns:
        var, m, v: the given tensors themselves.

    Readings:
        max_grad_norm is never written, so a caller must keep the running maximum itself. Without
            amsgrad it is not read either.

    Outside check:
        Golden.
    """
    read = {"grad": a.grad}
    if a.amsgrad and a.max_grad_norm is not None:
        read["max_grad_norm"] = a.max_grad_norm
    _in_pieces(partial(_adam_w, a), var, m, v, read)


def _adam_rule(a: _Adam, var: Tensor, m: Tensor, v: Tensor) -> None:
    _floats_like(var, grad=a.grad, m=m, v=v)
    if a.beta1_power == 1:
        raise AclError("beta1_power is 1; it must include this step, or the step would divide by 0")
    if a.beta2_power > 1:
        raise AclError(f"beta2_power is {a.beta2_power}; it must be at most 1")


def _adam(a: _Adam, var: Tensor, m: Tensor, v: Tensor, grad: Tensor) -> None:
    grad = grad.float()
    mean, square = _moments(a, m, v, grad)
    direction = a.beta1 * mean + (1 - a.beta1) * grad if a.use_nesterov else mean
    rate = a.lr * math.sqrt(1 - a.beta2_power) / (1 - a.beta1_power)
    var.copy_(var.float() - rate * direction / square.sqrt().add_(a.epsilon))
    m.copy_(mean)
    v.copy_(square)


@composite(rule=_adam_rule)
def apply_adam(a: _Adam, var: Tensor, m: Tensor, v: Tensor) -> None:
    """A step of Adam, in place. As on a device, it must be called with `out=(var, m, v)`.

    m = beta1 * m + (1 - beta1) * grad;  v = beta2 * v + (1 - beta2) * grad**2;
    var = var - lr * sqrt(1 - beta2_power) / (1 - beta1_power) * m / (sqrt(v) + epsilon).

    Args:
        beta1_power, beta2_power: each beta to the power of step, so the betas themselves in the
            first step. `npu_apply_adam_w` takes those of the step before.
        epsilon: it is added before v's bias is undone, where PyTorch's Adam adds it afterwards.
        use_nesterov: var then moves by beta1 * m + (1 - beta1) * grad, in place of m.
        grad, var, m, v: floats of one shape.

    Returns:
        var, m, v: the given tensors themselves.

    Outside check:
        Unchecked.
    """
    _in_pieces(partial(_adam, a), var, m, v, {"grad": a.grad})


def _refuse_adam_w(a: _AdamW) -> NoReturn:
    raise AclError("out is missing; npu_apply_adam_w works only with out=(var, m, v)")


def _refuse_adam(a: _Adam) -> NoReturn:
    raise AclError("out is missing; npu_apply_adam works only with out=(var, m, v)")


apply_adam_w_without_out = composite(rule=_refuse_adam_w)(_refuse_adam_w)
apply_adam_without_out = composite(rule=_refuse_adam)(_refuse_adam)
