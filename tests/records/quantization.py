"""Quantisation."""

from collections.abc import Iterator

import torch
from torch import bfloat16, float16, float32

from records import mx_quantization
from records.record import (
    ELEMENTWISE,
    CallRecord,
    Sample,
    codes,
    in_each_float,
    int32,
    int64,
    integers,
    normal,
    positive,
    sample,
)
from records.references import quantization as reference


def _quantize() -> Iterator[Sample]:
    usual = sample(
        "as serving engines call it",
        self=normal(3, 6, 8),
        scales=40 * positive(8, dtype=bfloat16),
        zero_points=normal(8),
        dtype=torch.qint8,
        axis=-1,
        div_mode=False,
    )
    yield from in_each_float(usual)
    yield usual.but("the default axis", self=normal(3, 8, 8), axis=...)
    dividing = usual.but("", scales=positive(6) / 40, zero_points=codes(6), axis=..., div_mode=...)
    for dtype in (torch.qint8, torch.quint8, torch.qint32):
        yield dividing.but(f"dividing, to {dtype}", dtype=dtype)
    yield usual.limited("the type of self", scales=positive(8))
    yield usual.limited("dtype must be", dtype=torch.quint8)
    yield usual.limited("along the last", scales=normal(3), zero_points=None, axis=-3)
    yield usual.refused("along the last axis", scales=normal(6), zero_points=None, axis=1)
    yield usual.refused("scales has shape (5,)", scales=normal(5))
    yield dividing.refused_by_value("scales holds a 0", scales=torch.zeros(6))


def _dynamic_quant() -> Iterator[Sample]:
    usual = sample("a layer", input=normal(2, 3, 16) * int32(1, 0, 100)[:, None])
    yield usual
    yield usual.in_type(float16).but(
        "smoothed", smooth_scales=normal(16, dtype=float16), dst_type=torch.int8
    )
    groups = usual.but("groups", smooth_scales=normal(3, 16), group_index=int32(2, 2, 6))
    yield groups
    yield usual.but("one scale", quant_mode="pertensor")
    yield usual.but("by column", quant_mode="perchannel")
    yield usual.but("no tokens", input=normal(0, 16))
    yield usual.in_type(float32).limited("float16 or bfloat16")
    yield usual.limited("at least 2 dimensions", input=normal(16))
    yield groups.limited("group_index must be int32", group_index=int64(2, 2, 6))
    yield usual.limited("int8 or quint4x2", dst_type=torch.float8_e4m3fn)
    yield groups.refused_by_value("falls from 3 to 2", group_index=int32(3, 2, 6))
    yield groups.refused_by_value("covers 4 rows", group_index=int32(2, 2, 4))
    yield usual.refused("smooth_scales has shape", smooth_scales=normal(3))
    yield usual.refused("dst_type is 5", dst_type=float16)
    yield usual.refused("multiple of 8", input=normal(2, 12), dst_type=torch.quint4x2)


def _dequant_swiglu_quant() -> Iterator[Sample]:
    usual = sample("floats", x=normal(5, 16), quant_mode=1, activate_left=True)
    yield usual
    yield usual.but("the second half", activate_left=...)
    yield usual.but("no tokens", x=normal(0, 16))
    for mode in (1, 2):
        yield usual.but(f"swiglu_mode {mode}", x=5 * usual.x, swiglu_mode=mode)
    yield usual.but("constants", swiglu_mode=2, clamp_limit=0.5, glu_alpha=1.0, glu_bias=0.25)
    static = usual.but(
        "static", quant_mode=..., quant_scale=positive(1, 8) / 40, quant_offset=positive(1, 8)
    )
    yield static
    sums = usual.but(
        "sums",
        x=integers(-999, 999, 5, 128),
        weight_scale=positive(128) / 20,
        activation_scale=positive(5, 1) / 20,
    )
    yield sums.but("a bias", bias=integers(-99, 99, 128))
    groups = sums.but(
        "groups, with a row to spare",
        weight_scale=positive(3, 128) / 20,
        activation_scale=positive(5) / 20,
        quant_scale=positive(3, 64),
        group_index=int64(1, 0, 3),
    )
    yield groups
    yield usual.in_type(float32).limited("int32, float16 or bfloat16")
    yield sums.limited("needs activation_scale", activation_scale=None)
    yield sums.limited("must be float32", weight_scale=sums.weight_scale.half())
    yield sums.limited("bias must be int32", bias=positive(128))
    yield groups.limited("must be int64", group_index=int32(1, 0, 3))
    yield groups.limited("must be None", bias=integers(-9, 9, 3, 128))
    yield usual.limited("multiple of 64", group_index=int64(5))
    yield usual.limited("int8 or quint4x2", dst_type=torch.float8_e4m3fn)
    yield groups.refused_by_value("covers 6 rows", group_index=int64(1, 2, 3))
    yield groups.refused_by_value("holds -1", group_index=int64(1, -1, 3))
    yield groups.refused("weight_scale has shape", weight_scale=positive(128))
    yield static.refused("quant_offset is given", quant_mode=1)


RECORDS = [
    CallRecord("npu_quantize", reference.npu_quantize, ELEMENTWISE, _quantize),
    CallRecord("npu_dynamic_quant", reference.npu_dynamic_quant, ELEMENTWISE, _dynamic_quant),
    CallRecord(
        "npu_dequant_swiglu_quant",
        reference.npu_dequant_swiglu_quant,
        ELEMENTWISE,
        _dequant_swiglu_quant,
    ),
    *mx_quantization.RECORDS,
]
