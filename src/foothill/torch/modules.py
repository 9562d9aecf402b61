"""Drop-in modules."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from foothill.core.errors import AclError
from foothill.ops.add_rms_norm_quant import add_rms_norm_quant
from foothill.ops.upsample_nearest3d import upsample_nearest3d


class AddRmsNormQuant(nn.Module):
    """forward(x1, x2) gives (y, x): the quantised RMSNorm of x1 + x2, and that sum.

    x1 and x2 are (..., *normalized_shape). `weight` is nn.RMSNorm's, but asks for no gradient,
    since codes have none. The buffers `scale` and `zero_point` start as float32 1s and 0s.
    """

    scale: Tensor
    zero_point: Tensor

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = 1e-6,
        *,
        quant_dtype: Any = "int8",
        div_mode: bool = True,
        rounding: str = "fused",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        shape = (
            tuple(normalized_shape)
            if isinstance(normalized_shape, Sequence)
            else (normalized_shape,)
        )
        self.normalized_shape, self.eps = shape, eps
        self.quant_dtype, self.div_mode, self.rounding = quant_dtype, div_mode, rounding
        self.weight = nn.Parameter(
            torch.empty(shape, device=device, dtype=dtype), requires_grad=False
        )
        for name in ("scale", "zero_point"):
            self.register_buffer(name, torch.empty(shape, device=device, dtype=torch.float32))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.ones_(self.weight)
        nn.init.ones_(self.scale)
        nn.init.zeros_(self.zero_point)

    def forward(self, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
        y, _, x = add_rms_norm_quant(
            x1,
            x2,
            self.weight.detach(),  # even if a caller turns its gradient on, it gets none
            self.scale,
            self.zero_point,
            epsilon=torch.finfo(torch.float32).eps if self.eps is None else self.eps,
            div_mode=self.div_mode,
            dtype=self.quant_dtype,
            rounding=self.rounding,
        )
        return y, x

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, eps={self.eps}, quant_dtype={self.quant_dtype}"

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        """An nn.RMSNorm checkpoint has neither buffer, and leaves both as they are."""
        buffers = {prefix + "scale": self.scale, prefix + "zero_point": self.zero_point}
        if not any(key in state_dict for key in buffers):
            if self.scale.is_meta and (weight := state_dict.get(prefix + "weight")) is not None:
                ones = torch.ones(self.normalized_shape, dtype=torch.float32, device=weight.device)
                buffers = dict(zip(buffers, (ones, 0 * ones), strict=True))
            state_dict.update(buffers)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class UpsampleNearest3d(nn.Module):
    """nn.Upsample(size, scale_factor, mode="nearest") for five-dimensional input."""

    def __init__(
        self,
        size: int | Sequence[int] | None = None,
        scale_factor: float | Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        if (size is None) == (scale_factor is None):
            raise AclError(f"size is {size} and scale_factor is {scale_factor}; give exactly one")
        self.size, self.scale_factor = size, scale_factor

    def forward(self, input: Tensor) -> Tensor:
        result: Tensor = upsample_nearest3d(input, self.size, scales=self.scale_factor)
        return result

    def extra_repr(self) -> str:
        return f"scale_factor={self.scale_factor}" if self.size is None else f"size={self.size}"
