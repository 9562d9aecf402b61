"""Quantisation with a scale that each row finds for itself, alone or after an add and a norm."""

from collections.abc import Sequence
from typing import Any

from foothill.backends import DynamicOperands
from foothill.backends.selection import backend_for
from foothill.core import checks
from foothill.core.arguments import CodeType, Data, Parameter, Real, optional
from foothill.core.dtypes import FLOAT32, FLOATS
from foothill.core.operator import Launch, Operator, Output, Result
from foothill.core.shortcut import entry
from foothill.core.tensor import Array, Spec
from foothill.ops.rms_norm import check_norm


def _check(x: Spec, dtype: str, *parameters: Spec | None) -> dict[str, Result]:
    checks.dtype_in(x, FLOATS)
    checks.rank_in(x, 1)
    for spec in filter(None, parameters):
        checks.dtype_in(spec, FLOATS)
        checks.fits(spec, spec.dtype, x.shape[-1:])
    return {"y": Result(dtype, x.shape), "scales": Result(FLOAT32, x.shape[:-1])}


def _as_column(scales: Spec) -> Spec:
    return scales._replace(shape=(*scales.shape, 1), strides=(*scales.strides, scales.itemsize))


class DynamicQuant(Operator):
    name = "dynamic_quant"

    x = Data(has_gradient=False)
    smooth_scales = optional(Parameter(has_gradient=False))
    dtype = CodeType()
    y = Output(holds_codes=True)
    scales = Output(has_gradient=False)

    def rule(self) -> dict[str, Result]:
        return _check(self.x, self.dtype, self.smooth_scales)

    def batch_axes(self) -> range:
        return range(self.x.rank - 1)

    def kernel(self) -> Launch:
        scales = _as_column(self.scales)
        operands = DynamicOperands(
            self.x, None, None, None, self.smooth_scales, self.y, scales, None
        )
        return backend_for(self.x).dynamic_quant(operands, 0)


class AddRmsNormDynamicQuant(Operator):
    name = "add_rms_norm_dynamic_quant"

    x1 = Data()
    x2 = Data(lists=FLOAT32)
    gamma = Parameter(has_gradient=False)
    beta = optional(Parameter(has_gradient=False))
    smooth_scales = optional(Parameter(has_gradient=False))
    epsilon = Real()
    dtype = CodeType()
    y = Output(holds_codes=True)
    scales = Output(has_gradient=False)
    x = Output(in_place_of=("x1", "x2"))

    def rule(self) -> dict[str, Result]:
        results = _check(self.x1, self.dtype, self.gamma, self.beta, self.smooth_scales)
        check_norm(self.x1, self.gamma, self.epsilon)
        checks.alike(self.x2, self.x1)
        return {**results, "x": Result(self.x1.dtype, self.x1.shape)}

    def batch_axes(self) -> range:
        return range(self.x1.rank - 1)

    def kernel(self) -> Launch:
        inputs = self.x1, self.x2, self.gamma, self.beta, self.smooth_scales
        operands = DynamicOperands(*inputs, self.y, _as_column(self.scales), self.x)
        return backend_for(self.x1).dynamic_quant(operands, self.epsilon)


_alone, _after_a_norm = entry(DynamicQuant), entry(AddRmsNormDynamicQuant)


def dynamic_quant(
    x: Array,
    smooth_scales: Array | None = None,
    *,
    dtype: Any = None,
    out: Sequence[Array | None] | None = None,
) -> tuple[Array, Array]:
    """t = x * smooth_scales;  scale = max(abs(t)) / the largest code, for each row;  y = t / scale.

    Args:
        x: (..., width), float16, bfloat16 or float32.
        smooth_scales: (width,), any of those types.
        dtype: "int8", "hifloat8", "float8_e5m2" or "float8_e4m3fn". By default `out`'s, or int8.
        out: (y, scales), where a None is allocated.

    Returns:
        y: of x's shape, rounded to `dtype`. A row whose scale is 0 gives zeros.
        scales: float32, (...).
    """
    y, scales = _alone(x, smooth_scales, dtype, out)
    return y, scales


def add_rms_norm_dynamic_quant(
    x1: Array,
    x2: Array,
    gamma: Array,
    *,
    beta: Array | None = None,
    smooth_scales: Array | None = None,
    epsilon: float = 1e-6,
    dtype: Any = None,
    out: Sequence[Array | None] | None = None,
) -> tuple[Array, Array, Array]:
    """x = x1 + x2, and then `dynamic_quant` of x / sqrt(mean(x**2) + epsilon) * gamma + beta.

    Args:
        x1, x2: (..., width), 1 to 8 dimensions, both float16, bfloat16 or float32.
        gamma, beta, smooth_scales: (width,), any of those types.
        epsilon: 0 or more.
        dtype: as for `dynamic_quant`.
        out: (y, scales, x), where a None is allocated. Its x may be x1 or x2.

    Returns:
        y, scales: as from `dynamic_quant`.
        x: like x1.
    """
    y, scales, x = _after_a_norm(x1, x2, gamma, beta, smooth_scales, epsilon, dtype, out)
    return y, scales, x
