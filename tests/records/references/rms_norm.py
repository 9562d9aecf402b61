"""RMSNorm."""

from collections.abc import Sequence

import numpy as np

from foothill.reference.rms_norm import without_leading_ones
from records.references.quantization import by_rows
from records.references.values import Array, Value, wide


def normalised(x: Array, gamma: Array, epsilon: float) -> tuple[Array, Array]:
    """y and rstd."""
    row_rank = max(without_leading_ones(gamma).ndim, 1)
    rstd = (np.mean(x**2, tuple(range(-row_rank, 0)), keepdims=True) + epsilon) ** -0.5
    return x * rstd * wide(gamma), rstd


def npu_rms_norm(self: Array, gamma: Array, epsilon: float = 1e-6) -> list[Value]:
    y, rstd = normalised(wide(self), gamma, epsilon)
    return [Value(y, self.dtype.name), Value(rstd, "float32")]


def npu_rms_norm_backward(dy: Array, self: Array, gamma: Array, rstd: Array) -> list[Value]:
    row = tuple(range(-gamma.ndim, 0))
    unit, pull = wide(self) * wide(rstd), wide(dy) * wide(gamma)
    dx = wide(rstd) * (pull - unit * np.mean(pull * unit, row, keepdims=True))
    dgamma = np.sum(wide(dy) * unit, tuple(range(self.ndim - gamma.ndim)))
    return [Value(dx, self.dtype.name), Value(dgamma, "float32")]


def npu_gemma_rms_norm(self: Array, gamma: Array, epsilon: float = 1e-6) -> list[Value]:
    return npu_rms_norm(self, 1 + wide(gamma), epsilon)


def npu_add_rms_norm(x1: Array, x2: Array, gamma: Array, epsilon: float = 1e-6) -> list[Value]:
    x = wide(x1) + wide(x2)
    y, rstd = normalised(x, gamma, epsilon)
    return [Value(y, x1.dtype.name), Value(rstd, "float32"), Value(x, x1.dtype.name)]


def npu_add_rms_norm_quant(
    x1: Array,
    x2: Array,
    gamma: Array,
    scales1: Array,
    zero_points1: Array | None,
    beta: Array | None = None,
    scales2: Array | None = None,
    zero_points2: Array | None = None,
    axis: int = -1,
    epsilon: float = 1e-6,
) -> list[Value]:
    x = wide(x1) + wide(x2)
    y = normalised(x, gamma, epsilon)[0] + wide(beta)
    y1 = y / wide(scales1) + wide(zero_points1)
    y2 = 0 * y if scales2 is None else y / wide(scales2) + wide(zero_points2)
    return [Value(y1, "int8"), Value(y2, "int8"), Value(x, x1.dtype.name)]


def npu_add_rms_norm_dynamic_quant(
    x1: Array,
    x2: Array,
    gamma: Array,
    smooth_scale1: Array | None = None,
    smooth_scale2: Array | None = None,
    beta: Array | None = None,
    epsilon: float = 1e-6,
    output_mask: Sequence[bool] | None = None,
    y_dtype: str = "int8",
) -> list[Value]:
    x = wide(x1) + wide(x2)
    y = normalised(x, gamma, epsilon)[0] + wide(beta)
    mask = output_mask or (True, smooth_scale1 is not None and smooth_scale2 is not None)
    off = [Value(np.zeros(1), y_dtype), Value(np.zeros(1), "float32")]
    y1, scale1 = by_rows(y * wide(smooth_scale1, 1), y_dtype) if mask[0] else off
    y2, scale2 = by_rows(y * wide(smooth_scale2, 1), y_dtype) if mask[1] else off
    return [y1, y2, Value(x, x1.dtype.name), scale1, scale2]
