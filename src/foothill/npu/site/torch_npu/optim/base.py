"""How all the fused optimisers differ from PyTorch's."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, ParamsT

Options = dict[str, Any]


class NpuFusedOptimizerBase(Optimizer):
    """A subclass says how one parameter changes, in `_update`."""

    is_fused_optimizer = True

    # Each parameter's gradient when the first was found. A device keeps to those tensors for good.
    _bound: dict[Tensor, Tensor | None] | None = None

    def __init__(self, params: ParamsT, defaults: Options) -> None:
        for name, value in defaults.items():
            if name == "betas" and not all(0 <= beta < 1 for beta in value):
                raise ValueError(f"betas is {value}; each must be 0 or more, and below 1")
            if name in ("lr", "eps", "weight_decay", "momentum") and not value >= 0:
                raise ValueError(f"{name} is {value}; it must be 0 or more")
        super().__init__(params, defaults)

    def _update(self, parameter: Tensor, grad: Tensor, state: Options, options: Options) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _update")

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def _check_gradients(self) -> None:
        trained = [parameter for parameter in self._parameters() if parameter.grad is not None]
        for parameter in trained:
            self._check_parameter(parameter)
        if self._bound is None:
            self._bound = {parameter: parameter.grad for parameter in trained} or None
        elif self._bound and any(self._bound.get(x) is not x.grad for x in trained):
            self._bound = {}
            warnings.warn(
                f"a gradient is not the tensor that {type(self).__name__} first found, as after "
                "model.zero_grad(). foothill follows the new one, but a device may go on using the "
                "old one; call the optimiser's own zero_grad()",
                stacklevel=3,
            )

    def _check_parameter(self, parameter: Tensor) -> None:
        name = type(self).__name__
        if parameter.dtype not in (torch.float32, torch.float16):
            raise TypeError(f"{name} takes float32 and float16 parameters, not {parameter.dtype}")
        if parameter.device.type != "npu":
            raise RuntimeError(f"{name} takes npu parameters, but one is on {parameter.device}")
        if not parameter.is_contiguous():
            raise RuntimeError(f"{name} takes contiguous parameters")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        self._check_gradients()
        with torch.no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        self._update(parameter, parameter.grad, self.state[parameter], group)
        return loss

    def zero_grad(self, set_to_none: bool = False) -> None:
        if set_to_none:
            raise ValueError(f"set_to_none is True, but {type(self).__name__} keeps its gradients")
        self._check_gradients()
        super().zero_grad(set_to_none=False)

    def clip_grad_norm_fused_(self, max_norm: float, norm_type: float = 2) -> Tensor:
        """As torch.nn.utils.clip_grad_norm_, over all the parameters. Returns the norm."""
        norm: Tensor = torch.nn.utils.clip_grad_norm_(self._parameters(), max_norm, norm_type)
        return norm
