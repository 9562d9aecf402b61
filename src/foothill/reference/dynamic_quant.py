"""The dynamic quantisations. The codes are found with the float32 scale that is returned."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from foothill.core.dtypes import FLOAT32
from foothill.core.float_mode import standard_floats
from foothill.core.plans import Call
from foothill.core.tensor import Array
from foothill.ops.dynamic_quant import AddRmsNormDynamicQuant, DynamicQuant
from foothill.reference.pieces import Piece, checked, deliver, plain, rows_in_pieces
from foothill.reference.rounding import Float64, nearest, values_of


def _quantized(t: Float64, call: Call) -> tuple[Float64, Float64]:
    """The quotients, and the scales."""
    codes = call.plan.outputs["y"]
    assert codes
    largest_code = nearest(np.array(np.inf), codes.dtype)  # every 8-bit type saturates
    scales = np.abs(t).max(-1, keepdims=True, initial=0) / largest_code
    divisors = nearest(scales, FLOAT32)
    return nearest(t / np.where(divisors == 0, 1, divisors), FLOAT32), scales[..., 0]


@standard_floats
def dynamic_quant(
    x: Array,
    smooth_scales: Array | None = None,
    *,
    dtype: Any = None,
    out: Sequence[Array | None] | None = None,
    rounded: bool = True,
) -> tuple[Array, Array]:
    call = checked(DynamicQuant, out, x=x, smooth_scales=smooth_scales, dtype=dtype)
    factors = 1 if smooth_scales is None else values_of(smooth_scales)
    results = (
        (index, _quantized(nearest(rows * factors, FLOAT32), call))
        for index, (rows,) in rows_in_pieces([plain(x)])
    )
    y, scales = deliver(call, rounded, results)
    return y, scales


def normalised(x: Float64, gamma: Array, epsilon: float) -> Float64:
    squares = np.sum(x * x, -1, keepdims=True)
    return np.asarray(x / np.sqrt(squares / x.shape[-1] + float(epsilon)) * values_of(gamma))


@standard_floats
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
    rounded: bool = True,
) -> tuple[Array, Array, Array]:
    call = checked(AddRmsNormDynamicQuant, **locals())

    def results() -> Iterator[Piece]:
        for index, (first, second) in rows_in_pieces([plain(x1), plain(x2)]):
            x = nearest(first + second, FLOAT32)
            y = normalised(x, gamma, epsilon) + (0 if beta is None else values_of(beta))
            t = y if smooth_scales is None else y * values_of(smooth_scales)
            yield index, (*_quantized(t, call), x)

    y, scales, x = deliver(call, rounded, results())
    return y, scales, x
