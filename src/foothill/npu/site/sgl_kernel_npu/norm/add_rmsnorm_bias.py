"""A residual add, and then RMSNorm. Each function returns the norm and the sum."""

from torch import Tensor

from .._steps import check_shape, rms_norm


def add_rmsnorm_bias(
    x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor]:
    check_shape("residual", residual, *x.shape)
    total = x.float() + residual
    return rms_norm(total, weight, bias, eps).to(x.dtype), total.to(x.dtype)


def add_gemma_rms_norm(
    x: Tensor, weight: Tensor, residual: Tensor, eps: float
) -> tuple[Tensor, Tensor]:
    return add_rmsnorm_bias(x, residual, 1 + weight.float(), None, eps)
