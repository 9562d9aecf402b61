"""The fused optimisers whose mathematics is PyTorch's."""

import functools
import math

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from .._missing import missing
from .base import NpuFusedOptimizerBase, Options

__all__ = ["NpuFusedAdam", "NpuFusedAdamW", "NpuFusedOptimizerBase", "NpuFusedSGD"]

__getattr__ = functools.partial(missing, __name__)


def _adam_step(parameter: Tensor, grad: Tensor, state: Options, options: Options) -> None:
    def kept(name: str) -> Tensor:
        tensor: Tensor = state[name] if name in state else torch.zeros_like(parameter)
        state[name] = tensor
        return tensor

    (first, second), step = options["betas"], int(state.get("step", 0)) + 1
    state["step"] = step
    mean = kept("exp_avg").lerp_(grad, 1 - first)
    square = kept("exp_avg_sq").mul_(second).addcmul_(grad, grad, value=1 - second)
    if options["amsgrad"]:
        square = kept("max_exp_avg_sq").clamp_min_(square)
    spread = square.sqrt().div_(math.sqrt(1 - second**step)).add_(options["eps"])
    parameter.addcdiv_(mean, spread, value=-options["lr"] / (1 - first**step))


def _with_decay(grad: Tensor, parameter: Tensor, options: Options) -> Tensor:
    return grad.add(parameter, alpha=decay) if (decay := options["weight_decay"]) else grad


class NpuFusedAdam(NpuFusedOptimizerBase):
    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
    ) -> None:
        rates = {"lr": lr, "betas": betas, "weight_decay": weight_decay}
        super().__init__(params, {**rates, "eps": eps, "amsgrad": amsgrad})

    def _update(self, parameter: Tensor, grad: Tensor, state: Options, options: Options) -> None:
        _adam_step(parameter, _with_decay(grad, parameter, options), state, options)


class NpuFusedAdamW(NpuFusedOptimizerBase):
    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
    ) -> None:
        rates = {"lr": lr, "betas": betas, "weight_decay": weight_decay}
        super().__init__(params, {**rates, "eps": eps, "amsgrad": amsgrad})

    def _update(self, parameter: Tensor, grad: Tensor, state: Options, options: Options) -> None:
        parameter.mul_(1 - options["lr"] * options["weight_decay"])
        _adam_step(parameter, grad, state, options)


class NpuFusedSGD(NpuFusedOptimizerBase):
    def __init__(
        self,
        params: ParamsT,
        lr: float,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening):
            raise ValueError("nesterov needs a momentum, and a dampening of 0")
        rates = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay}
        super().__init__(params, {**rates, "dampening": dampening, "nesterov": nesterov})

    def _update(self, parameter: Tensor, grad: Tensor, state: Options, options: Options) -> None:
        grad = _with_decay(grad, parameter, options)
        if momentum := options["momentum"]:
            if (velocity := state.get("momentum_buffer")) is None:
                velocity = state["momentum_buffer"] = grad.clone()
            else:
                velocity.mul_(momentum).add_(grad, alpha=1 - options["dampening"])
            grad = grad.add(velocity, alpha=momentum) if options["nesterov"] else velocity
        parameter.add_(grad, alpha=-options["lr"])
