"""Matrix products."""

import numpy as np

from records.references import narrow_matmul
from records.references.activations import gelu
from records.references.values import Array, Value, sigmoid, wide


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


def npu_quant_matmul(**arguments) -> list[Value]:
    is_int8 = arguments["x1"].dtype == np.int8
    return (_int8_matmul if is_int8 else narrow_matmul.quant_matmul)(**arguments)


def _int8_matmul(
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


def npu_grouped_matmul(**arguments) -> list[Value]:
    weight = arguments["weight"][0].dtype
    is_narrow = (
        weight.name in ("int32", "uint8")
        or "float8" in weight.name
        or (weight == np.float32 and "antiquant_scale" in arguments)
    )
    return (narrow_matmul.grouped_matmul if is_narrow else _grouped_matmul)(**arguments)


def _grouped_matmul(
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
