"""Quantisation, and the products of quantised matrices."""

from collections.abc import Sequence

import numpy as np

from records.references.layers import gelu, normalised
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
    if not div_mode and axis > -2 and scales.size == self.shape[-1]:
        axis = -1
    x = np.moveaxis(wide(self), axis, -1)
    q = (x / wide(scales) if div_mode else x * wide(scales)) + wide(zero_points)
    return [Value(np.moveaxis(q, -1, axis), dtype)]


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


def _eleven_digits(scale: Array, *, to_nearest: bool = False) -> Array:
    fraction, exponent = np.frexp(wide(scale))
    return np.asarray(
        np.ldexp((np.rint if to_nearest else np.trunc)(fraction * 2**11), exponent - 11)
    )


def npu_trans_quant_param(
    scale: Array, offset: Array | None = None, round_mode: int = 0
) -> list[Value]:
    bits = _eleven_digits(scale, to_nearest=round_mode == 1).astype(np.float32).view(np.uint32)
    whole = np.clip(np.rint(wide(offset)), -256, 255).astype(np.int64)
    return [Value(bits.astype(np.int64) + whole % 512 * 2**37 + 2**46, "int64")]


def _scaled_product(
    x: Array, weight: Array, bias: Array | None, scale: Array | None, row_scale: Array | None
) -> Array:
    before, after = (bias, None) if bias is not None and bias.dtype == np.int32 else (None, bias)
    if scale is not None and scale.dtype == np.int64:
        scale = (scale % 2**32).astype(np.uint32).view(np.float32)
    sums = wide(x) @ wide(weight) + wide(before)
    return np.asarray(sums * wide(scale, 1) * wide(row_scale, 1)[..., None] + wide(after))


def npu_quant_matmul(
    x1: Array,
    x2: Array,
    scale: Array,
    offset: Array | None = None,
    pertoken_scale: Array | None = None,
    bias: Array | None = None,
    output_dtype: str = "int8",
) -> list[Value]:
    if output_dtype == "int32":
        return [Value(_scaled_product(x1, x2, bias, None, None).astype(np.int64), "int32")]
    if pertoken_scale is None:
        if scale.dtype == np.float32 and output_dtype in ("float16", "int8"):
            scale, offset = _eleven_digits(scale), np.clip(np.rint(wide(offset)), -256, 255)
    elif pertoken_scale.size != x1.shape[-2]:
        pertoken_scale = pertoken_scale.reshape(x1.shape[:-1])
    return [
        Value(_scaled_product(x1, x2, bias, scale, pertoken_scale) + wide(offset), output_dtype)
    ]


def _activated(y: Array, act_type: int) -> Array:
    forms = [
        y,
        np.maximum(y, 0),
        gelu(y, by_tanh=True),
        None,
        y * sigmoid(1.702 * y),
        y * sigmoid(y),
    ]
    return np.asarray(forms[act_type])


def npu_grouped_matmul(
    x: list[Array],
    weight: list[Array],
    bias: list[Array] | None = None,
    scale: list[Array] | None = None,
    antiquant_scale: list[Array] | None = None,
    antiquant_offset: list[Array] | None = None,
    per_token_scale: list[Array] | None = None,
    group_list: Array | list[int] | None = None,
    split_item: int = 0,
    group_type: int | None = None,
    group_list_type: int = 0,
    act_type: int = 0,
    tuning_config: list[int] | None = None,
    output_dtype: str | None = None,
) -> list[Value]:
    dtype, groups = output_dtype or x[0].dtype.name, list(range(len(x)))
    rows, row_scales = x, per_token_scale
    if group_list is not None and len(x) == 1:
        listed = np.asarray(group_list)
        groups = list(listed[:, 0] if group_list_type == 2 else range(len(listed)))
        ends = (
            np.cumsum(listed[:, 1] if listed.ndim == 2 else listed) if group_list_type else listed
        )
        if group_type == 2:
            pairs = zip(np.split(wide(x[0]), ends, 1), np.split(wide(weight[0]), ends), strict=True)
            return [Value(np.stack([left @ right for left, right in pairs][:-1]), dtype)]
        rows, row_scales = (
            np.split(x[0], ends),
            per_token_scale and np.split(per_token_scale[0], ends),
        )

    def entry(arrays: list[Array] | None, group: int) -> Array | None:
        return (
            None if arrays is None else arrays[0][group] if weight[0].ndim == 3 else arrays[group]
        )

    ys = []
    for index, group in enumerate(groups):
        matrix = wide(entry(weight, group)) + wide(entry(antiquant_offset, group))
        matrix *= wide(entry(antiquant_scale, group), 1)
        row_scale = row_scales[index] if row_scales else None
        y = _scaled_product(rows[index], matrix, entry(bias, group), entry(scale, group), row_scale)
        ys.append(_activated(y, act_type))
    if split_item in (2, 3):
        unused = sum(map(len, x)) - sum(map(len, ys))
        ys = [np.concatenate([*ys, np.zeros((unused, ys[0].shape[1]))])]
    return [Value(y.astype(np.int64) if dtype == "int32" else y, dtype) for y in ys]


def npu_format_cast(self: Array, **_: object) -> list[Value]:
    """No format changes a value."""
    return [Value(wide(self), self.dtype.name)]


def get_npu_format(self: Array) -> list[Value]:
    """It returns no tensor."""
    return []
