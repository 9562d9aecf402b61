"""Each operator's formula. Its `prepare` reads the arguments and makes the checks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from foothill import attributes, tensor
from foothill.dtypes import FLOAT32
from foothill.errors import AclError, long_prefix_message, zero_scale_message
from foothill.float_mode import standard_floats
from foothill.ops import add_rms_norm_quant as quant_op
from foothill.ops import exp_segsum as segsum_op
from foothill.ops import norm as norm_op
from foothill.ops import upsample_nearest3d as upsample_op
from foothill.ops.call import Call
from foothill.reference.rounding import Float64, nearest, to_type, values_of
from foothill.tensor import Array


def _deliver(call: Call, rounded: bool, *results: Float64 | None) -> list[Array]:
    if not attributes.flag("rounded", rounded):
        if any(call.given):
            raise AclError("out is given with rounded=False; float64 results are always new arrays")
        return [
            None if r is None else tensor.copy_of("the result", r, call.source.owner)
            for r in results
        ]
    outputs = call.outputs()
    for view, result in zip(outputs, results, strict=True):
        if view and result is not None:
            view.numpy()[...] = to_type(result, view.spec.dtype)
    return call.results(outputs)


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
    arrays = x1, x2, gamma, beta, scales1, zero_points1, scales2, zero_points2
    call = quant_op.prepare(arrays, epsilon, div_mode, dtype, rounding, out)
    x1, x2, gamma, beta, *parameters = [view and values_of(view) for view in call.inputs]
    step_type = call.source.spec.dtype

    def step(values: Float64) -> Float64:
        return nearest(values, step_type) if rounding == "stepwise" else values

    def quantize(name: str, scales: Any, zero_points: Any) -> Float64:
        if div_mode and gamma.size and not scales.all():
            raise AclError(zero_scale_message(name))
        scaled = y / _squeezed(scales) if div_mode else y * _squeezed(scales)
        return np.asarray(scaled + (0.0 if zero_points is None else _squeezed(zero_points)))

    x = step(nearest(x1 + x2, FLOAT32))
    axes = tuple(range(-max(_squeezed(gamma).ndim, 1), 0))
    mean_square = np.sum(x * x, axes, keepdims=True) / gamma.size
    y = step(step(x / np.sqrt(mean_square + float(epsilon))) * _squeezed(gamma))
    if beta is not None:
        y = step(y + _squeezed(beta))
    q1 = quantize("scales1", *parameters[:2])
    q2 = None if scales2 is None else quantize("scales2", *parameters[2:])
    y1, y2, x_out = _deliver(call, rounded, q1, q2, x)
    return y1, y2, x_out


def _squeezed(parameter: Float64) -> Float64:
    """Without its leading 1s."""
    while parameter.shape[:1] == (1,):
        parameter = parameter[0]
    return parameter


@standard_floats
def upsample_nearest3d(
    x: Array,
    output_size: int | Sequence[int] | None = None,
    *,
    scales: float | Sequence[float | None] | None = None,
    layout: str = "NCDHW",
    out: Array | None = None,
    rounded: bool = True,
) -> Array:
    call = upsample_op.prepare_forward(x, output_size, scales, layout, out)
    result = values_of(call.source)
    for axis, i, o, scale in _spatial_axes(call, scales, layout):
        r = np.float32(1 / scale) if scale > 0 else np.float32(i) / np.float32(o)
        sources = [min(math.floor(np.float32(index) * r), i - 1) for index in range(o)]
        result = result.take(sources, axis)
    return _deliver(call, rounded, result)[0]


@standard_floats
def upsample_nearest3d_backward(
    grad_out: Array,
    input_size: Sequence[int],
    *,
    scales: float | Sequence[float | None] | None = None,
    layout: str = "NCDHW",
    out: Array | None = None,
    rounded: bool = True,
) -> Array:
    call = upsample_op.prepare_backward(grad_out, input_size, scales, layout, out)
    result = values_of(call.source)
    for axis, o, i, scale in _spatial_axes(call, scales, layout):
        s = np.float32(scale) if scale > 0 else np.float32(o) / np.float32(i)
        starts = [min(math.ceil(np.float32(index) * s), o) for index in range(1, i)]
        sums = [span.sum(axis, initial=0.0) for span in np.split(result, starts, axis)]
        result = np.stack(sums, axis)
    return _deliver(call, rounded, result)[0]


def _spatial_axes(call: Call, scales: Any, layout: str) -> list[tuple[int, int, int, float]]:
    """For D, H and W: the axis, its size in the source and in the result, and its scale."""
    (result,) = call.plan.outputs
    assert result
    return [
        (axis, call.source.spec.shape[axis], result.shape[axis], scale.value)
        for axis, scale in zip(
            map(layout.index, "DHW"), upsample_op.read_scales(scales), strict=True
        )
    ]


@standard_floats
def exp_segsum(x: Array, *, out: Array | None = None, rounded: bool = True) -> Array:
    call = segsum_op.prepare_forward(x, out)
    values = values_of(call.source)
    length = values.shape[-1]
    terms = np.where(np.tri(length, k=-1, dtype=bool), values[..., :, None], 0.0)
    result = np.where(np.tri(length, dtype=bool), np.exp(terms.cumsum(-2)), 0.0)
    return _deliver(call, rounded, result)[0]


@standard_floats
def exp_segsum_backward(
    grad_output: Array, output: Array, *, out: Array | None = None, rounded: bool = True
) -> Array:
    call = segsum_op.prepare_backward(grad_output, output, out)
    grad, decay = map(values_of, call.inputs)
    below_diagonal = np.tri(grad.shape[-1], k=-1, dtype=bool)
    products = np.where(below_diagonal, grad * decay, 0.0)
    from_row_down = np.flip(np.flip(products, -2).cumsum(-2), -2)
    result = np.where(below_diagonal, from_row_down, 0.0).sum(-1, initial=0.0)
    return _deliver(call, rounded, result)[0]


def _norm(values: Float64, axis: int) -> Float64:
    return np.where(np.isinf(values).any(axis), np.inf, np.sqrt(np.sum(values * values, axis)))


@standard_floats
def normf(n: int | Array, a: Array, *, rounded: bool = True) -> Array:
    call = norm_op.prepare_normf(n, a)
    values = values_of(call.source)
    lengths = next((view.numpy() for view in call.inputs[1:] if view), np.array(values.size))
    if lengths.size and int(lengths.max()) > values.size:
        raise AclError(long_prefix_message(lengths.max(), values.size))
    norms = [_norm(values[: max(int(length), 1)], 0) for length in lengths.flat]
    return tensor.unwrap_scalar(_deliver(call, rounded, np.reshape(norms, lengths.shape))[0])


@standard_floats
def norm(a: Array, axis: int = -1, *, out: Array | None = None, rounded: bool = True) -> Array:
    call = norm_op.prepare_norm(a, axis, out)
    (result,) = _deliver(call, rounded, _norm(values_of(call.source), int(axis)))
    return tensor.unwrap_scalar(result) if out is None else result
