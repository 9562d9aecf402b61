"""Quantisation."""

import numpy as np

from records.references.values import Array, Value, sigmoid, wide

_LARGEST = {"int8": 127, "float8_e4m3fn": 448, "float8_e5m2": 57344}


def npu_quantize(
    self: Array,
    scales: Array,
    zero_points: Array | None,
    dtype: str,
    axis: int = 1,
    div_mode: bool = True,
) -> list[Value]:
    if not div_mode and axis > -2:
        axis = -1
    x = np.moveaxis(wide(self), axis, -1)
    q = (x / wide(scales) if div_mode else x * wide(scales)) + wide(zero_points)
    return [Value(np.moveaxis(q, -1, axis), dtype)]


def by_rows(t: Array, dtype: str = "int8", axis: int | None = -1) -> list[Value]:
    """Dynamic quantisation: the codes, and the scales."""
    scales = np.abs(t).max(axis, keepdims=True, initial=0) / _LARGEST[dtype]
    stored = scales.reshape(1) if axis is None else scales.squeeze(axis)
    return [Value(t / np.where(scales == 0, 1, scales), dtype), Value(stored, "float32")]


def npu_dynamic_quant(
    input: Array,
    smooth_scales: Array | None = None,
    group_index: Array | None = None,
    dst_type: str = "int8",
    quant_mode: str = "pertoken",
) -> list[Value]:
    smooth = wide(smooth_scales, 1)
    if group_index is not None:
        rows = np.arange(input.size // input.shape[-1])
        smooth = smooth[np.searchsorted(group_index, rows, "right")].reshape(input.shape)
    axis = {"pertoken": -1, "perchannel": -2, "pertensor": None}[quant_mode]
    return by_rows(wide(input) * smooth, dst_type, axis)


def npu_dequant_swiglu_quant(
    x: Array,
    weight_scale: Array | None = None,
    activation_scale: Array | None = None,
    bias: Array | None = None,
    quant_scale: Array | None = None,
    quant_offset: Array | None = None,
    group_index: Array | None = None,
    activate_left: bool = False,
    quant_mode: int = 0,
    dst_type: str = "int8",
    swiglu_mode: int = 0,
    clamp_limit: float = 7.0,
    glu_alpha: float = 1.702,
    glu_bias: float = 1.0,
) -> list[Value]:
    counts = np.array([len(x)]) if group_index is None else group_index
    y = np.zeros((len(x), x.shape[1] // 2))

    def entry(table: Array | None, index: int, absent: float) -> Array:
        return wide(None if table is None else np.atleast_2d(table)[index], absent)

    for row, group in enumerate(np.repeat(np.arange(len(counts)), counts).tolist()):
        v = (wide(x[row]) + entry(bias, group, 0)) * entry(weight_scale, group, 1)
        v = v if activation_scale is None else v * wide(activation_scale[row])
        a, b = np.split(v, 2) if activate_left else np.split(v, 2)[::-1]
        a, b = (v[::2], v[1::2]) if swiglu_mode == 1 else (a, b)
        if swiglu_mode == 0:
            y[row] = a * sigmoid(a) * b
        else:
            a, b = np.minimum(a, clamp_limit), np.clip(b, -clamp_limit, clamp_limit)
            y[row] = a * sigmoid(glu_alpha * a) * (b + glu_bias)
        if quant_mode == 1:
            y[row] *= entry(quant_scale, group, 1)
        else:
            y[row] = y[row] / entry(quant_scale, group, 1) + entry(quant_offset, group, 0)
    static = [Value(y, dst_type), Value(np.zeros(len(x)), "float32")]
    return by_rows(y, dst_type) if quant_mode == 1 else static
