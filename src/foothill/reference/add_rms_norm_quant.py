"""AddRmsNormQuant."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from foothill.core.dtypes import FLOAT32
from foothill.core.errors import AclError, zero_scale_message
from foothill.core.float_mode import standard_floats
from foothill.core.tensor import Array
from foothill.ops.add_rms_norm_quant import AddRmsNormQuant
from foothill.reference.pieces import Index, Piece, checked, deliver, pieces, plain
from foothill.reference.rms_norm import read_parameter, root_mean_squares
from foothill.reference.rounding import Float64, nearest


@standard_floats
def add_rms_norm_quant(
    x1: Array,
    x2: Array,
    gamma: Array,
    scales1: Array | float,
    zero_points1: Array | float | None = None,
    *,
    scales2: Array | float | None = None,
    zero_points2: Array | float | None = None,
    beta: Array | None = None,
    epsilon: float = 1e-6,
    div_mode: bool = True,
    dtype: Any = None,
    rounding: str = "fused",
    out: Sequence[Array | None] | None = None,
    rounded: bool = True,
) -> tuple[Array, Array | None, Array]:
    call = checked(AddRmsNormQuant, axis=-1, **locals())
    x1, x2, gamma = plain(x1), plain(x2), read_parameter(gamma)
    for name, scales in {"scales1": scales1, "scales2": scales2}.items():
        if div_mode and gamma.size and scales is not None and not read_parameter(scales).all():
            raise AclError(zero_scale_message(call.inputs[name].spec.name))

    def part(parameter: Array | float, index: Index) -> Float64:
        return np.broadcast_to(read_parameter(parameter), x1.shape)[index].astype(np.float64)

    def step(values: Float64) -> Float64:
        return nearest(values, x1.dtype.name) if rounding == "stepwise" else values

    def added(index: Index) -> Float64:
        return step(nearest(x1[index].astype(np.float64) + x2[index].astype(np.float64), FLOAT32))

    def quantized(y: Float64, scales: Any, zero_points: Any, index: Index) -> Float64 | None:
        if scales is None:
            return None
        scaled = y / part(scales, index) if div_mode else y * part(scales, index)
        return np.asarray(scaled + (0.0 if zero_points is None else part(zero_points, index)))

    def results() -> Iterator[Piece]:
        roots = root_mean_squares(added, x1.shape, gamma.shape, epsilon)
        for index in pieces(x1.shape):
            x = added(index)
            y = step(step(x / np.broadcast_to(roots, x1.shape)[index]) * part(gamma, index))
            if beta is not None:
                y = step(y + part(beta, index))
            q1 = quantized(y, scales1, zero_points1, index)
            yield index, (q1, quantized(y, scales2, zero_points2, index), x)

    y1, y2, x_out = deliver(call, rounded, results())
    return y1, y2, x_out
