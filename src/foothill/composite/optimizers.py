"""One step of an optimiser, for one parameter."""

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


def _rule(a: _AdamW, var: Tensor, m: Tensor, v: Tensor) -> None:
    tensors = {"grad": a.grad, "max_grad_norm": a.max_grad_norm, "m": m, "v": v}
    rules.floats(var=var, **tensors)
    for name, tensor in tensors.items():
        rules.shape(name, tensor, var.shape)
    if a.amsgrad and a.max_grad_norm is None:
        raise AclError("max_grad_norm is None; amsgrad needs it")
    for number, correction in enumerate(a.corrections, 1):
        if correction == 0:
            raise AclError(f"beta{number}_power * beta{number} is 1; the step would divide by 0")


def _update(a: _AdamW, var: Tensor, m: Tensor, v: Tensor, grad: Tensor, *floor: Tensor) -> None:
    grad = -grad.float() if a.maximize else grad.float()
    mean = a.beta1 * m.float() + (1 - a.beta1) * grad
    square = a.beta2 * v.float() + (1 - a.beta2) * grad * grad
    first, second = a.corrections
    root = ((square.maximum(*floor) if floor else square) / second).sqrt_().add_(a.epsilon)
    var.copy_((1 - a.lr * a.weight_decay) * var.float() - a.lr / first * mean / root)
    m.copy_(mean)
    v.copy_(square)


@composite(rule=_rule)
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
    written, read = {"var": var, "m": m, "v": v}, {"grad": a.grad}
    if a.amsgrad and a.max_grad_norm is not None:
        read["max_grad_norm"] = a.max_grad_norm
    kernels.refuse_overlap(written, read)
    tensors = torch.atleast_1d([*written.values(), *read.values()])
    rows = max(_PIECE // max(var.shape[1:].numel(), 1), 1)
    for pieces in zip(*[tensor.split(rows) for tensor in tensors], strict=True):
        _update(a, *pieces)


def _refuse(a: _AdamW) -> NoReturn:
    raise AclError("out is missing; npu_apply_adam_w works only with out=(var, m, v)")


apply_adam_w_without_out = composite(rule=_refuse)(_refuse)
