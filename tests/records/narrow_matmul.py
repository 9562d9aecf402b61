"""Products of matrices that have four bits or 8-bit floats, and products with transposes."""

from collections.abc import Iterator

import torch
from torch import bfloat16, float8_e4m3fn, float8_e5m2, float8_e8m0fnu, float16, float32

from records.narrow import E8M0, FP4, fp4, fp4_in_float32, fp8, in_nz, int4, powers
from records.record import (
    SUMMED,
    CallRecord,
    Sample,
    codes,
    in_each_float,
    int32,
    int64,
    normal,
    positive,
    sample,
)
from records.references import narrow_matmul as reference


def _as_bits(scales):
    return scales.view(torch.int32).long()


def quant_matmul() -> Iterator[Sample]:
    """More samples of npu_quant_matmul."""
    four = sample(
        "int4",
        x1=int4(5, 4),
        x2=int4(32, 2),
        scale=positive(16),
        pertoken_scale=positive(5),
        output_dtype=float16,
    )
    yield four
    yield four.but("int4, transposed", x2=int4(16, 4).T, bias=normal(16, dtype=float16))
    yield four.but("int4, a packed scale", scale=_as_bits(positive(16)), x1=int4(2, 5, 4))
    yield four.but("int4, many panels", x1=int4(5, 136), x2=int4(1088, 34), scale=positive(272) / 9)
    yield four.limited("stride 1", x2=int4(4, 16))
    yield four.limited("must be contiguous", x1=int4(5, 8)[:, :4])
    yield four.refused("x2 is int8; beside an x1 of int4", x2=codes(32, 16))
    yield four.refused("x2 has shape (16, 2)", x2=int4(16, 2))

    plain = four.but("FP8", x1=fp8(5, 40), x2=fp8(16, 40, dtype=float8_e5m2).T).on("950")
    yield plain
    yield plain.but("FP8, no row scale", pertoken_scale=..., bias=normal(16, dtype=float32))
    yield plain.limited("needs product 950").on("a2")
    yield plain.refused("output_dtype is torch.int8", output_dtype=...)
    yield plain.refused("group_sizes is [1, 128, 128]", group_sizes=[1, 128, 128])

    mx = plain.but(
        "MX",
        x1=fp8(5, 72),
        x2=fp8(16, 72).T,
        scale=powers(16, 2, 2).transpose(0, 1),
        pertoken_scale=powers(5, 2, 2),
        scale_dtype=E8M0,
        pertoken_scale_dtype=E8M0,
        group_sizes=[1, 1, 32],
        bias=normal(16, dtype=float32),
        output_dtype=bfloat16,
    )
    yield mx
    yield mx.but("MX, typed scales", scale=mx.scale.view(float8_e8m0fnu), scale_dtype=...)
    both = mx.but("FP4", x1=fp4(5, 36), x2=fp4(72, 8), x1_dtype=FP4, x2_dtype=FP4)
    yield both
    yield both.but("FP4, transposed", x2=fp4(16, 36).T, output_dtype=float32)
    mixed = mx.but(
        "FP8 by FP4", x2=fp4(16, 36).T, x2_dtype=FP4, group_sizes=[0, 0, 32], bias=normal(16)
    )
    yield mixed
    yield mx.limited("bias must be float32", bias=normal(16))
    yield both.limited("stride 1", x1=fp4(36, 5).T)
    yield plain.limited("must not be float16", scale=normal(16))
    yield mx.refused("group_sizes is []", group_sizes=[])
    yield mixed.limited("transposed view", x2=fp4(72, 8))
    yield both.refused("give x1_dtype", x1_dtype=...)
    yield mx.refused("x2_dtype says float4_e2m1fn_x2", x2_dtype=FP4)
    yield mx.refused("scale_dtype must be", scale_dtype=...)
    yield mx.refused("scale has shape (16, 2, 2)", scale=powers(16, 2, 2))
    yield mx.refused("pertoken_scale is missing", pertoken_scale=..., pertoken_scale_dtype=...)
    yield mx.refused("group_sizes is [1, 32]", group_sizes=[1, 32])


def grouped_matmul() -> Iterator[Sample]:
    """More samples of npu_grouped_matmul."""
    groups = sample("", group_list=int64(2, 0, 4), split_item=2, group_type=0, group_list_type=1)
    w4a16 = groups.but(
        "W4A16",
        x=[normal(7, 64)],
        weight=[int4(3, 64, 2)],
        antiquant_scale=[normal(3, 4, 16)],
        antiquant_offset=[normal(3, 4, 16)],
    )
    yield w4a16
    yield w4a16.but(
        "W4A16, by column",
        weight=[int4(3, 16, 8).mT],
        antiquant_scale=[normal(3, 16)],
        antiquant_offset=[],
        bias=[positive(3, 16)],
    )
    yield w4a16.but("W4A16, and a list of ends", group_list=[2, 2, 7], group_list_type=...)
    yield w4a16.limited("an int4 weight needs", antiquant_scale=[positive(3, 4, 16)])
    yield w4a16.limited("stride 1", weight=[int4(3, 8, 16)])
    yield w4a16.refused("5 runs of rows", antiquant_scale=[normal(3, 5, 16)])
    yield w4a16.refused("antiquant_scale is missing", antiquant_scale=...)
    yield w4a16.refused("scale is given", scale=[positive(3, 16)])
    yield w4a16.refused_by_value("covers 8 rows", group_list=int64(2, 2, 4))

    w4a8 = groups.but(
        "W4A8",
        x=[codes(7, 64)],
        weight=[int4(3, 64, 2)],
        scale=[_as_bits(positive(3, 2, 16) / 99)],
        bias=[normal(3, 16, dtype=float32)],
        per_token_scale=[positive(7)],
        output_dtype=bfloat16,
    )
    yield w4a8
    yield w4a8.refused("bias is missing", bias=...)
    yield w4a8.refused("x is int4, which is not implemented", x=[int4(7, 8)])

    mx = groups.but(
        "MX",
        x=[fp8(7, 72)],
        weight=[fp8(3, 16, 72).mT],
        scale=[powers(3, 2, 16, 2)],
        per_token_scale=[powers(7, 2, 2)],
        scale_dtype=E8M0,
        per_token_scale_dtype=E8M0,
        output_dtype=bfloat16,
    ).on("950")
    yield mx
    yield mx.but("FP4", x=[fp4(7, 36)], weight=[fp4(3, 72, 8)], x_dtype=FP4, weight_dtype=FP4)
    narrow = {"scale": ..., "scale_dtype": ..., "weight": [fp4(3, 16, 36).mT], "weight_dtype": FP4}
    yield mx.but("FP8 by FP4", **narrow, antiquant_scale=[mx.scale[0].view(float8_e8m0fnu)])
    halves = w4a16.but(
        "halves by FP4",
        weight=[fp4_in_float32(3, 64, 2)],
        antiquant_scale=[powers(3, 2, 16)],
        antiquant_offset=...,
    ).on("950")
    yield halves
    floats = mx.but(
        "FP8",
        scale=[positive(3, 16)],
        per_token_scale=[positive(7)],
        scale_dtype=...,
        per_token_scale_dtype=...,
    )
    yield floats
    yield mx.limited("needs product 950").on("a2")
    yield mx.limited("bias must be float32", bias=[normal(3, 16)])
    yield mx.limited(
        "transposed view", **narrow | {"weight": [fp4(3, 72, 8)]}, antiquant_scale=mx.scale
    )
    yield floats.limited("must not be float16", scale=[normal(3, 16)])
    yield halves.limited("must not be float32", x=[positive(7, 64)])
    yield mx.refused("group_type is 2, which is not implemented", group_type=2)
    yield mx.refused("scale[0] has shape (3, 16, 2, 2)", scale=[powers(3, 16, 2, 2)])
    yield mx.refused("x is bfloat16", x=[normal(7, 72)])


def _swiglu() -> Iterator[Sample]:
    usual = sample(
        "int8",
        x=codes(7, 32),
        weight=[in_nz(codes(3, 32, 32))],
        weight_scale=[positive(3, 32) / 9999],
        x_scale=positive(7),
        group_list=int64(2, 2, 6),
    )
    yield usual
    yield usual.but(
        "counts", group_list=int64(1, 2, 4), group_list_type=1, dequant_dtype=6, tuning_config=[1]
    )
    yield usual.but("five dimensions", weight=[in_nz(codes(3, 1, 2, 16, 32))])
    yield usual.but(
        "W4A8",
        weight=[int4(3, 32, 4)],
        weight_scale=[_as_bits(positive(3, 2, 32) / 999)],
        weight_assist_matrix=[normal(3, 32, dtype=float32)],
        dequant_mode=1,
    )
    w4a4 = usual.but(
        "W4A4",
        x=int4(7, 4),
        weight=[int4(3, 32, 4)],
        weight_scale=[positive(3, 32) / 99],
        smooth_scale=positive(3, 16),
    )
    yield w4a4
    yield w4a4.but("W4A4, one factor an expert", smooth_scale=positive(3))
    plain = usual.but(
        "FP8",
        x=fp8(7, 32),
        weight=[fp8(3, 32, 32)],
        weight_scale=[positive(3, 32) / 99],
        quant_dtype=float8_e4m3fn,
    ).on("950")
    yield plain
    mx = plain.but(
        "MX",
        weight=[fp8(3, 32, 128).float().div(64).to(float8_e4m3fn)],
        weight_scale=[powers(3, 1, 128, 2)],
        x_scale=powers(7, 1, 2) - 3,
        weight_scale_dtype=E8M0,
        x_scale_dtype=E8M0,
        dequant_mode=2,
        quant_mode=2,
    )
    yield mx
    yield mx.but(
        "FP4",
        x=fp4(7, 16),
        weight=[fp4(3, 32, 64)],
        x_scale=powers(7, 1, 2) - 8,
        x_dtype=FP4,
        weight_dtype=FP4,
        quant_dtype=FP4,
    )
    yield plain.limited("needs product 950").on("a2")
    yield usual.limited("FRACTAL_NZ", weight=[codes(3, 32, 32)])
    yield usual.limited("must be int64", group_list=int32(2, 2, 6))
    yield usual.limited(
        "at most 1024",
        weight=[in_nz(codes(1025, 32, 2))],
        weight_scale=[positive(1025, 2) / 9999],
        group_list=torch.full([1025], 7),
    )
    yield mx.limited(
        "multiple of 128", weight=[mx.weight[0][..., :64]], weight_scale=[powers(3, 1, 64, 2)]
    )
    yield w4a4.limited("stride 1", weight=[int4(3, 4, 32)])
    yield usual.refused("weight has 2 tensors", weight=usual.weight * 2)
    yield usual.refused("weight_scale[0] has shape (3, 8)", weight_scale=[positive(3, 8)])
    yield usual.refused("x_scale has shape (6,)", x_scale=positive(6))
    yield usual.refused("dequant_mode is 2", dequant_mode=2)
    yield usual.refused("smooth_scale is given", smooth_scale=positive(3))
    yield usual.refused("x is bfloat16", x=normal(7, 32))
    yield usual.refused("must be even", weight=[codes(3, 32, 3)], weight_scale=[positive(3, 3)])
    yield usual.refused_by_value("falls from 2 to 1", group_list=int64(2, 1, 6))


def _weight_quant() -> Iterator[Sample]:
    usual = sample(
        "int8",
        x=normal(5, 80),
        weight=codes(80, 16),
        antiquant_scale=normal(16),
        antiquant_offset=normal(16),
        bias=positive(16),
    )
    yield usual
    yield usual.but(
        "one scale", antiquant_scale=normal(1, 1), antiquant_offset=..., inner_precise=1
    )
    yield usual.but("batches", x=normal(2, 1, 5, 80), weight=codes(3, 80, 16))
    four = usual.but(
        "int4 in groups",
        weight=int4(80, 2),
        antiquant_scale=normal(3, 16),
        antiquant_offset=normal(3, 16),
        antiquant_group_size=32,
    )
    yield four
    yield four.but("int4, transposed", weight=int4(16, 10).T).in_type(float16)
    decoding = four.but("int4 on the kernel", weight=int4(16, 10).T, antiquant_offset=...)
    yield decoding
    yield decoding.but("int8 on the kernel", weight=codes(2, 16, 80).mT, bias=...)
    yield four.but(
        "groups that straddle panels",
        x=normal(2, 1200),
        weight=int4(1200, 2),
        antiquant_scale=normal(13, 16),
        antiquant_offset=...,
        antiquant_group_size=96,
    )
    floats = four.but(
        "FP4", weight=fp4_in_float32(80, 2), antiquant_scale=powers(3, 16), antiquant_offset=...
    ).on("950")
    yield floats
    yield floats.but("FP4 in bytes", weight=fp4(16, 40).T, weight_dtype=FP4)
    yield floats.limited("needs product 950").on("a2")
    yield usual.limited("x must be float16 or bfloat16", x=positive(5, 80))
    yield usual.limited("share a type", antiquant_scale=positive(16))
    yield usual.limited("otherwise float32", bias=normal(16))
    yield four.limited(
        "below K", antiquant_scale=normal(1, 16), antiquant_offset=..., antiquant_group_size=96
    )
    yield usual.limited("at most 65535", x=normal(1, 65536), weight=codes(65536, 16))
    yield usual.limited("not be empty", x=normal(0, 80))
    yield four.limited("stride 1", weight=int4(10, 16))
    yield usual.refused("weight has shape (16, 80)", weight=codes(16, 80))
    yield usual.refused("weight is bfloat16", weight=normal(80, 16))
    yield four.refused("antiquant_scale has shape (3, 16)", antiquant_group_size=...)
    yield usual.refused("antiquant_offset has shape (1,)", antiquant_offset=normal(1))
    yield floats.refused("antiquant_offset is given", antiquant_offset=normal(3, 16))


def _dual_level() -> Iterator[Sample]:
    usual = sample(
        "a layer",
        x1=fp4(3, 300),
        x2=in_nz(fp4(5, 300)),
        x1_level0_scale=positive(3, 2),
        x2_level0_scale=positive(2, 5),
        x1_level1_scale=powers(3, 10, 2),
        x2_level1_scale=powers(5, 10, 2),
    ).on("950")
    yield usual
    yield usual.but(
        "a bias", bias=999 * positive(5), x1_level0_scale=positive(3, 2) / 9, output_dtype=float16
    )
    yield usual.limited("needs product 950").on("a2")
    yield usual.limited("FRACTAL_NZ", x2=fp4(5, 300))
    yield usual.limited("must be float32", bias=normal(5))
    yield usual.limited("float16 or bfloat16", output_dtype=float32)
    yield usual.refused("x2 has shape (300, 5)", x2=fp4(300, 5))
    yield usual.refused("x2_level0_scale has shape (5, 2)", x2_level0_scale=positive(5, 2))


def _transposed() -> Iterator[Sample]:
    usual = sample("by head", input=normal(5, 4, 16), weight=normal(4, 16, 32), perm_x1=[1, 0, 2])
    yield from in_each_float(usual)
    yield usual.but("by batch", input=normal(4, 4, 16), perm_x1=..., perm_y=[1, 0, 2])
    yield usual.but("split", batch_split_factor=2)
    yield usual.but("no rows", input=normal(0, 4, 16))
    yield usual.limited("share a type", weight=normal(4, 16, 32, dtype=float16))
    yield usual.limited("perm_x2 [0, 1, 2]", weight=normal(4, 16, 16), perm_x2=[0, 2, 1])
    yield usual.limited("perm_y [1, 0, 2]", perm_y=[0, 1, 2])
    yield usual.limited("multiples of 16", weight=normal(4, 16, 8))
    yield usual.limited("below 65536", input=normal(1, 4096, 16), weight=normal(4096, 16, 16))
    yield usual.refused("perm_x1 is [1, 1, 2]", perm_x1=[1, 1, 2])
    yield usual.refused("once it is permuted", perm_x1=...)
    yield usual.refused("batch_split_factor is 3", batch_split_factor=3)
    yield usual.refused("bias is not implemented", bias=normal(128))


def _transposed_mx() -> Iterator[Sample]:
    usual = sample(
        "by head",
        x1=fp8(2, 2, 64),
        x2=fp8(2, 64, 6),
        dtype=bfloat16,
        x1_scale=powers(2, 2, 1, 2).view(float8_e8m0fnu),
        x2_scale=powers(2, 1, 6, 2),
        group_sizes=(0, 0, 32),
        perm_x1=[1, 0, 2],
    ).on("950")
    yield usual
    yield usual.but("by batch, split", perm_x1=..., batch_split_factor=2, dtype=float32)
    yield usual.limited("needs product 950").on("a2")
    yield usual.limited("perm_y [1, 0, 2]", perm_y=[0, 1, 2])
    yield usual.refused("x1_scale is missing", x1_scale=...)
    yield usual.refused("x2_scale is float32", x2_scale=positive(6))
    yield usual.refused("x1 is int8", x1=codes(2, 2, 64))
    yield usual.refused("perm_x2 is [0, 2, 1]", perm_x2=[0, 2, 1])


def _add() -> Iterator[Sample]:
    usual = sample("a gradient", x=normal(9, 4), weight=normal(9, 6), C=normal(4, 6, dtype=float32))
    yield usual
    yield usual.but("no rows", x=normal(0, 4), weight=normal(0, 6))
    yield usual.refused("C is bfloat16", C=normal(4, 6))
    yield usual.refused("weight has shape (4, 6)", weight=normal(4, 6))


RECORDS = [
    CallRecord(
        "npu_grouped_matmul_swiglu_quant_v2",
        reference.npu_grouped_matmul_swiglu_quant_v2,
        SUMMED,
        _swiglu,
        only_checked="dequant_mode x_dtype weight_dtype weight_scale_dtype x_scale_dtype",
    ),
    CallRecord(
        "npu_weight_quant_batchmatmul",
        reference.npu_weight_quant_batchmatmul,
        SUMMED,
        _weight_quant,
        only_checked="weight_dtype",
    ),
    CallRecord(
        "npu_dual_level_quant_matmul", reference.npu_dual_level_quant_matmul, SUMMED, _dual_level
    ),
    CallRecord(
        "npu_transpose_batchmatmul", reference.npu_transpose_batchmatmul, SUMMED, _transposed
    ),
    CallRecord(
        "npu_transpose_quant_batchmatmul",
        reference.npu_transpose_quant_batchmatmul,
        SUMMED,
        _transposed_mx,
        only_checked="group_sizes perm_x2 x1_dtype x2_dtype",
    ),
    CallRecord("_npu_matmul_add_fp32", reference.npu_matmul_add_fp32, SUMMED, _add),
]
