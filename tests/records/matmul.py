"""Matrix products."""

from collections.abc import Iterator

import torch
from torch import bfloat16, float16, float32

from records import narrow_matmul
from records.record import (
    ELEMENTWISE,
    EXACT,
    SUMMED,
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
from records.references import matmul as reference


def _quant_matmul() -> Iterator[Sample]:
    scale = positive(7) / 1000
    usual = sample(
        "dynamic",
        x1=codes(5, 40),
        x2=codes(7, 40).T,
        scale=scale.bfloat16(),
        pertoken_scale=positive(5),
        bias=normal(7),
        output_dtype=bfloat16,
    )
    yield usual
    yield usual.but("to float16", scale=scale, bias=normal(7, dtype=float16), output_dtype=float16)
    yield usual.but("a flat scale for each token", x1=codes(2, 5, 40), pertoken_scale=positive(10))
    yield usual.but("batches", x1=codes(2, 1, 5, 40), x2=codes(3, 40, 7))
    static = usual.but("static", scale=scale, pertoken_scale=..., bias=integers(-9999, 9999, 7))
    yield static
    yield static.but(
        "a bias for each matrix", x1=codes(2, 5, 40), bias=integers(-9999, 9999, 2, 1, 7)
    )
    yield static.but("a packed scale", scale=scale.view(torch.int32).long(), output_dtype=float16)
    yield static.but("a scale that gets packed", output_dtype=float16)
    yield static.but(
        "int8", output_dtype=..., scale=scale[:1], offset=20 * normal(7, dtype=float32)
    )
    # A sum in float32, or of saturating pairs, would get these wrong.
    extremes = {
        "x1": integers(126, 128, 3, 2500).to(torch.int8),
        "x2": integers(126, 128, 2500, 600).to(torch.int8),
    }
    yield static.but("exact sums", **extremes, scale=scale[:1], bias=None, output_dtype=torch.int32)
    yield static.limited("2 to 6 dimensions", x1=codes(1, 1, 1, 1, 1, 5, 40))
    yield static.limited("not be empty", x1=codes(0, 40))
    yield static.limited("not be empty", x1=codes(5, 0), x2=codes(0, 7))
    yield static.limited("at most 65535", x1=codes(1, 65536), x2=codes(65536, 7))
    yield usual.limited("must be float32", pertoken_scale=normal(5))
    yield usual.limited("vllm-ascend#7443", scale=scale.half(), bias=None, output_dtype=float16)
    yield usual.limited("output_dtype must be", output_dtype=float32)
    yield usual.refused("x2 has shape (7, 40)", x2=codes(7, 40))
    yield usual.refused("must broadcast", x1=codes(2, 5, 40), x2=codes(3, 40, 7))
    yield usual.refused("x1 is bfloat16", x1=normal(5, 40))
    yield usual.refused("scale has shape (5,)", scale=positive(5))
    yield usual.refused("pertoken_scale has shape (5, 1)", pertoken_scale=positive(5, 1))
    yield usual.refused("offset is given", offset=positive(7))
    yield usual.refused("pertoken_scale is given", bias=None, output_dtype=torch.int32)
    yield static.refused("overflow", x1=codes(1, 2**17), x2=codes(2**17, 7))
    yield from narrow_matmul.quant_matmul()


def _trans_quant_param() -> Iterator[Sample]:
    usual = sample("scales", scale=normal(9, dtype=float32))
    yield usual
    yield usual.but("offsets", offset=200 * normal(1, 9, dtype=float32))
    yield usual.but("one scale", scale=positive(1), offset=normal(9, dtype=float32))
    yield usual.but("ties", scale=1 + torch.arange(9) * 2.0**-12, round_mode=1)
    yield usual.limited("not be empty", scale=positive(0))
    yield usual.refused("scale is bfloat16", scale=normal(9))
    yield usual.refused("offset has shape (2,)", offset=positive(2))


def _float_groups() -> Iterator[Sample]:
    usual = sample(
        "counts",
        x=[normal(9, 12)],
        weight=[normal(4, 6, 12).mT],
        group_list=int64(2, 0, 4, 3),
        split_item=2,
        group_type=0,
        group_list_type=1,
    )
    yield from in_each_float(usual)
    ends = usual.but("cumulative ends", group_list=int64(2, 2, 6, 9), group_list_type=...)
    yield ends
    yield usual.but("rows to spare", group_list=int64(2, 0, 1, 3), split_item=3)
    yield usual.but("no tokens", x=[normal(0, 12)], group_list=int64(0, 0, 0, 0))
    yield usual.but("a bias, and a hint for tuning", bias=[positive(4, 6)], tuning_config=[3])
    for act_type in (1, 2, 4, 5):
        yield usual.limited("act_type other than 0", bias=[positive(4, 6)], act_type=act_type)
    weights = [normal(12, 6) for _ in range(4)]
    yield usual.but("a list of weights", weight=weights, bias=[positive(6) for _ in range(4)])
    by_depth = usual.but(
        "weight gradients", x=[normal(9, 12).T], weight=[normal(9, 6)], group_type=2, split_item=3
    )
    yield from in_each_float(by_depth)
    lists = sample(
        "lists",
        x=[normal(3, 5), normal(0, 4), normal(2, 7)],
        weight=[normal(5, 6), normal(4, 6), normal(7, 6)],
        group_type=-1,
    )
    yield lists
    joined = lists.but("lists, joined", group_type=0, split_item=2)
    yield joined
    yield joined.but("lists, and their ends", group_list=int64(3, 3, 5))
    yield joined.but("lists, and their counts", group_list=int64(3, 0, 2), group_list_type=1)
    yield joined.but("lists, and a list of ends", group_list=[3, 3, 5], split_item=0)
    yield lists.but("a batch", x=[normal(2, 3, 5)], weight=[normal(5, 4)])
    yield ends.but("the overload List", group_list=[2, 2, 6, 9])
    yield ends.but(
        "a list, split", weight=weights, group_list=[2, 2, 6, 9], split_item=0, group_type=...
    )
    yield usual.but(
        "int8 weights",
        weight=[codes(4, 12, 6)],
        antiquant_scale=[normal(4, 6)],
        antiquant_offset=[normal(4, 6)],
    )

    yield lists.limited("at most 128", x=[normal(1, 2)] * 129, weight=[normal(2, 1)] * 129)
    yield ends.limited(
        "at most 1024", weight=[normal(1025, 12, 1)], group_list=torch.full([1025], 9)
    )
    yield usual.limited("more than one entry", weight=[normal(1, 12, 6)], group_list=int64(9))
    yield usual.limited("must be int64", group_list=int32(2, 0, 4, 3))
    yield usual.limited(
        "needs an int8 x", group_list=int64([2, 4], [0, 5], [1, 0], [3, 0]), group_list_type=2
    )
    yield lists.limited("below 65536", x=[normal(1, 1)], weight=[normal(1, 65536)])
    yield usual.limited("transposed", x=[normal(12, 9).T])
    yield usual.limited("float32 otherwise", bias=[normal(4, 6)])
    yield ends.refused_by_value("falls from 6 to 2", group_list=int64(2, 6, 2, 9))
    yield usual.refused_by_value("covers 10 rows", group_list=int64(2, 1, 4, 3))
    yield usual.refused_by_value("holds -1", group_list=int64(2, -1, 4, 3))
    yield by_depth.refused_by_value("covers 10 rows", group_list=int64(2, 1, 4, 3))
    yield usual.refused("group_type is missing", group_type=...)
    yield usual.refused("group_list is missing", group_list=...)
    yield usual.refused("group_type is 1", group_type=1)
    yield usual.refused("split_item is 4", split_item=4)
    yield usual.refused("x is an empty list", x=[])
    yield usual.refused("group_list has 3 entries", group_list=int64(2, 4, 3))
    yield usual.refused("weight[0] has shape (4, 6, 12)", weight=[normal(4, 6, 12)])
    yield usual.refused("scale is given", scale=[positive(4, 6)])
    yield lists.refused("group_list is given", group_list=int64(3, 3, 5))
    yield lists.refused("x has 2 tensors", x=lists.x[:2])
    yield joined.refused("x has 2 tensors", x=lists.x[:2], group_list=int64(3, 3, 5))
    yield joined.refused("group_list has 2 entries", group_list=int64(3, 5))
    yield joined.refused_by_value("groups of [2, 1, 2] rows", group_list=int64(2, 3, 5))
    yield joined.refused_by_value("groups of [3, 0, 1] rows", group_list=int64(3, 3, 4))


def _int8_groups() -> Iterator[Sample]:
    scale = positive(4, 6) / 1000
    usual = sample(
        "int8",
        x=[codes(9, 12)],
        weight=[codes(4, 12, 6)],
        scale=[scale.bfloat16()],
        per_token_scale=[positive(9)],
        group_list=int64(2, 0, 3, 3),
        split_item=2,
        group_type=0,
        group_list_type=1,
        output_dtype=bfloat16,
    )
    yield usual
    yield usual.but(
        "int8 to float16", scale=[scale], bias=[integers(-999, 999, 4, 6)], output_dtype=float16
    )
    yield usual.but(
        "int8 to int8",
        scale=[scale.view(torch.int32).long()],
        per_token_scale=...,
        output_dtype=...,
    )
    yield usual.but("int8 to int32", scale=..., per_token_scale=..., output_dtype=torch.int32)
    yield usual.but("pairs", group_list=int64([2, 4], [0, 5], [1, 0], [3, 0]), group_list_type=2)
    for act_type in (1, 2, 4, 5):
        yield usual.but(f"int8, and act_type {act_type}", act_type=act_type)
    yield usual.but(
        "int8 lists, and their counts",
        x=[codes(2, 12), codes(3, 12)],
        weight=[codes(12, 6), codes(12, 6)],
        scale=list(scale[:2].bfloat16()),
        per_token_scale=[positive(2), positive(3)],
        group_list=int64(2, 3),
    )
    yield usual.limited("act_type other than 0", act_type=1, per_token_scale=...)
    yield usual.limited("(bfloat16, bfloat16)", scale=[scale])
    yield usual.refused("scale is missing", scale=...)
    yield usual.refused("per_token_scale[0] has shape", per_token_scale=[positive(8)])
    yield usual.refused_by_value(
        "holds 4", group_list=int64([2, 4], [4, 5], [1, 0], [3, 0]), group_list_type=2
    )


def _grouped_matmul() -> Iterator[Sample]:
    yield from _float_groups()
    yield from _int8_groups()
    yield from narrow_matmul.grouped_matmul()


RECORDS = [
    CallRecord(
        "npu_quant_matmul",
        reference.npu_quant_matmul,
        ELEMENTWISE,
        _quant_matmul,
        only_checked="x1_dtype x2_dtype scale_dtype pertoken_scale_dtype group_sizes",
    ),
    CallRecord("npu_trans_quant_param", reference.npu_trans_quant_param, EXACT, _trans_quant_param),
    CallRecord(
        "npu_grouped_matmul",
        reference.npu_grouped_matmul,
        SUMMED,
        _grouped_matmul,
        only_checked="group_type x_dtype weight_dtype scale_dtype per_token_scale_dtype",
        one_more_sample={"group_list": int64(1, 2, 2, 3)},
    ),
    *narrow_matmul.RECORDS,
]
