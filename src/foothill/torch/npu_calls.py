"""The four torch_npu calls, under torch_npu's names and argument order."""

from typing import Any

import torch
from torch import Tensor

from foothill.dtypes import E4M3FN, E5M2, HIFLOAT8, INT8
from foothill.errors import AclError, describe, require
from foothill.ops import add_rms_norm_quant, quantize, rms_norm

# Through torch.ops a dtype arrives as PyTorch's number for it. Those from 290 are torch_npu's.
_TYPES: dict[Any, str] = {
    **dict.fromkeys([torch.int8, 1], INT8),
    290: HIFLOAT8,
    **dict.fromkeys([torch.float8_e5m2, 23, 291], E5M2),
    **dict.fromkeys([torch.float8_e4m3fn, 24, 292], E4M3FN),
}
_DST_TYPES = {None: INT8, **_TYPES}
_QUANTIZE_TYPES = {torch.qint8: INT8, 12: INT8, **_TYPES}


def _output_type(name: str, value: Any, known: dict[Any, str]) -> str:
    if isinstance(value, int | torch.dtype | None) and value in known:
        return known[value]
    raise AclError(
        f"{name} is {value}; it must be torch.int8 (1), HiFloat8 (290), torch.float8_e5m2 (291) "
        "or torch.float8_e4m3fn (292)"
    )


def npu_add_rms_norm_quant(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    scales1: Tensor,
    zero_points1: Tensor | None,
    beta: Tensor | None = None,
    scales2: Tensor | None = None,
    zero_points2: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-06,
    div_mode: bool = True,
    dst_type: int | torch.dtype | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """(y1, y2, x), as foothill.add_rms_norm_quant. Without `scales2`, y2 is zeros."""
    require(x1=x1, x2=x2, gamma=gamma, scales1=scales1)
    arrays = x1, x2, gamma, beta, scales1, zero_points1, scales2, zero_points2
    dtype = _output_type("dst_type", dst_type, _DST_TYPES)
    if not isinstance(x1, Tensor):
        raise AclError(f"x1 is {describe(x1)}; it must be a tensor")
    y1, y2, x = add_rms_norm_quant.run(arrays, epsilon, div_mode, dtype, "fused", None, axis)
    return y1, torch.zeros_like(y1) if y2 is None else y2, x


def npu_add_rms_norm(
    x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float = 1e-06
) -> tuple[Tensor, Tensor, Tensor]:
    """(y, rstd, x): x = x1 + x2, rstd = 1 / sqrt(mean(x**2) + epsilon), y = x * rstd * gamma."""
    require(x1=x1, x2=x2)
    y, _, x, rstd = rms_norm.run(x1, x2, gamma, epsilon)
    return y, rstd, x


def npu_rms_norm(self: Tensor, gamma: Tensor, epsilon: float = 1e-06) -> tuple[Tensor, Tensor]:
    """(y, rstd), as npu_add_rms_norm with nothing to add."""
    y, _, _, rstd = rms_norm.run(self, None, gamma, epsilon)
    return y, rstd


def npu_quantize(
    self: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    dtype: int | torch.dtype,
    axis: int = 1,
    div_mode: bool = True,
) -> Tensor:
    """self / scales + zero_points, or with * if div_mode is false, rounded to `dtype`."""
    require(self=self, scales=scales, dtype=dtype)
    name = _output_type("dtype", dtype, _QUANTIZE_TYPES)
    result: Tensor = quantize.run(self, scales, zero_points, name, axis, div_mode)[0]
    return result


SCHEMAS = {
    npu_add_rms_norm_quant: "(Tensor x1, Tensor x2, Tensor gamma, Tensor scales1, "
    "Tensor? zero_points1, Tensor? beta=None, Tensor? scales2=None, Tensor? zero_points2=None, *, "
    "int axis=-1, float epsilon=1e-06, bool div_mode=True, int? dst_type=None) "
    "-> (Tensor, Tensor, Tensor)",
    npu_add_rms_norm: "(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06) "
    "-> (Tensor, Tensor, Tensor)",
    npu_rms_norm: "(Tensor self, Tensor gamma, float epsilon=1e-06) -> (Tensor, Tensor)",
    npu_quantize: "(Tensor self, Tensor scales, Tensor? zero_points, int dtype, int axis=1, "
    "bool div_mode=True) -> Tensor",
}
