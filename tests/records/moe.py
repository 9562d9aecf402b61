"""A mixture of experts' routing."""

from collections.abc import Iterator

import torch
from torch import float16, float32

from records.record import (
    ELEMENTWISE,
    EXACT,
    CallRecord,
    Sample,
    codes,
    in_each_float,
    int32,
    integers,
    normal,
    positive,
    sample,
    shuffled,
)
from records.references import moe as reference


def _permute() -> Iterator[Sample]:
    usual = sample("three choices", tokens=normal(20, 6), indices=integers(0, 4, 20, 3))
    yield from in_each_float(usual)
    yield usual.but("one choice", indices=integers(0, 4, 20).long())
    for count in (0, 7, 99, -7):
        yield usual.but(f"num_out_tokens {count}", num_out_tokens=count).in_type(float32)
    yield usual.but("no tokens", tokens=normal(0, 6), indices=integers(0, 4, 0, 3))
    yield usual.limited("512 choices", tokens=normal(1, 2), indices=integers(0, 4, 1, 513))
    yield usual.limited("below 16777215", indices=usual.indices + 2**24)
    yield usual.refused("indices has shape (3, 20)", indices=usual.indices.T)
    yield usual.refused("num_out_tokens is -61", num_out_tokens=-61)


def _unpermute() -> Iterator[Sample]:
    usual = sample(
        "three choices",
        permuted_tokens=normal(15, 6),
        sorted_indices=shuffled(15),
        probs=normal(5, 3),
    )
    yield from in_each_float(usual)
    yield usual.but("float32 probs", probs=positive(5, 3), restore_shape=torch.Size([5, 6]))
    yield usual.but("a plain gather", probs=..., sorted_indices=shuffled(15).long()).in_type(
        float32
    )
    yield usual.but("repeated rows", sorted_indices=integers(0, 4, 15)).in_type(float32)
    yield usual.but(
        "no tokens", permuted_tokens=normal(0, 6), sorted_indices=int32(), probs=normal(0, 3)
    )
    dropped = usual.but("dropped routes", sorted_indices=(shuffled(15) - 4).clamp_min(-1))
    yield dropped.on("950")
    yield dropped.but("dropped from a plain gather", probs=...).on("950")
    yield dropped.but(
        "every route dropped", permuted_tokens=normal(0, 6), sorted_indices=int32(*[-1] * 15)
    ).on("950")
    for product in ("a2", "inference"):
        yield dropped.limited("must not hold -1").on(product)
    yield usual.refused_by_value("sorted_indices holds -2", sorted_indices=shuffled(15) - 2)
    yield usual.refused_by_value("sorted_indices holds 15", sorted_indices=shuffled(15) + 1)
    yield usual.refused("sorted_indices has shape (15,)", probs=normal(5, 2))


def _top_k_softmax() -> Iterator[Sample]:
    usual = sample("a router", x=normal(7, 9), k=3)
    yield from in_each_float(usual)
    yield usual.but(
        "ties", x=integers(0, 2, 2, 3, 40).float(), finished=integers(0, 2, 2, 3).bool()
    )
    yield usual.but("ties by rounding", x=torch.arange(9, dtype=float16)[None] / 2**18)
    yield usual.but("no tokens", x=normal(0, 9), k=...)
    yield usual.limited("2 or 3 dimensions", x=normal(9))
    yield usual.limited("at most 1024", x=normal(1, 1030), k=1025)
    yield usual.refused("k is 10", k=10)
    yield usual.refused("finished is int32", finished=integers(0, 2, 7))


def _top_k() -> Iterator[Sample]:
    usual = sample(
        "groups and a bias",
        x=normal(7, 16),
        k=3,
        bias=normal(16) / 4,
        k_group=2,
        group_count=4,
        group_select_mode=1,
        norm_type=1,
        routed_scaling_factor=2.5,
    )
    yield from in_each_float(usual)
    yield usual.but("by the largest", group_select_mode=..., out_flag=True, eps=0.5).in_type(
        float32
    )
    plain = sample("softmax", x=normal(7, 16, dtype=float32), k=3)
    yield plain
    yield plain.but("renormalised", renorm=True)
    yield usual.but("ties", x=integers(0, 2, 7, 16).bfloat16(), bias=...)
    yield usual.but("no tokens", x=normal(0, 16))
    yield usual.limited("share a type", bias=positive(16))
    yield usual.limited("more than 2 experts", group_count=8)
    yield usual.refused("group_count is 3", group_count=3)
    yield usual.refused("k is 9", k=9)
    yield usual.refused("k_group is 5", k_group=5)
    yield usual.refused("norm_type is 2", norm_type=2)


def _first_init_routing() -> Iterator[Sample]:
    usual = sample(
        "three choices",
        x=normal(7, 8),
        row_idx=torch.arange(21, dtype=torch.int32).view(3, 7).T.contiguous(),
        expert_idx=integers(0, 6, 7, 3),
        active_num=7,
    )
    yield from in_each_float(usual)
    yield from (usual.but(f"active_num {count}", active_num=count) for count in (0, 2, 99))
    yield usual.but("other numbers", row_idx=shuffled(21).view(7, 3))
    nothing = usual.expert_idx[:0]
    yield usual.but("no tokens", x=normal(0, 8), row_idx=nothing, expert_idx=nothing)
    yield usual.limited("must be int32", row_idx=usual.row_idx.long())
    yield usual.refused("x is int8", x=codes(7, 8))
    yield usual.refused("row_idx has shape (3, 7)", row_idx=usual.row_idx.T)
    yield usual.refused("expert_idx has shape (21,)", expert_idx=shuffled(21))
    yield usual.refused("active_num is -1", active_num=-1)
    yield usual.refused_by_value("row_idx holds 21", row_idx=usual.row_idx + 1)
    yield usual.refused_by_value("row_idx holds 19 twice", row_idx=usual.row_idx.clamp_max(19))


def _expert_tokens() -> Iterator[Sample]:
    def given(*ids: int) -> dict[str, torch.Tensor]:
        return {"sorted_expert_for_source_row": int32(*ids)}

    usual = sample("some experts are idle", **given(1, 1, 2, 4, 4, 4), num_expert=6)
    yield usual
    yield usual.but("ids beyond the last expert", num_expert=3)
    yield usual.but("no rows", **given())
    yield usual.limited("must be int32", sorted_expert_for_source_row=torch.arange(4))
    yield usual.limited("at most 2048", num_expert=2049)
    yield usual.refused("has shape (2, 2)", sorted_expert_for_source_row=integers(0, 1, 2, 2))
    yield usual.refused("num_expert is 0", num_expert=0)
    yield usual.refused_by_value("falls after entry 1", **given(0, 2, 1))
    yield usual.refused_by_value("sorted_expert_for_source_row is -1", **given(-1, 0))


def _mx_routing(part: Sample) -> Iterator[Sample]:
    part = part.on("950")
    wide = part.but("to e5m2", x=normal(7, 70) * 2.0 ** integers(-9, 9, 7, 1), quant_mode=2)
    yield wide
    yield wide.but("to e4m3fn", quant_mode=3)
    yield wide.but("to e4m3fn, padded", quant_mode=3, drop_pad_mode=1, expert_capacity=3)
    yield wide.but("no tokens, to MX", x=normal(0, 70), expert_idx=part.expert_idx[:0])
    scales = integers(120, 130, 7, 2, 2, dtype=torch.uint8)
    fp8 = part.but("MX rows", x=normal(7, 70, dtype=torch.float8_e4m3fn), scale=scales)
    yield fp8
    yield fp8.but("E8M0 by its own type", scale=scales.view(torch.float8_e8m0fnu))
    yield fp8.but("8-bit floats with one scale", scale=positive(7), x_dtype=292)
    yield fp8.but("no active MX rows", active_expert_range=[6, 7])
    fp4 = fp8.but("FP4", x=codes(7, 35).view(torch.uint8), x_dtype=296)
    yield fp4
    yield wide.limited("quant_mode 2 or 3 needs product 950").on("a2")
    yield fp4.limited("4-bit floats needs product 950").on("a2")
    yield fp4.refused("x is uint8", x_dtype=...)
    yield fp4.refused("scale has shape (7, 1, 2)", scale=scales[:, :1])
    yield fp8.refused("x is float8_e4m3fn", quant_mode=3, scale=...)
    yield wide.refused("scale is given", scale=positive(1, 70))
    yield part.refused("scale is uint8", scale=scales[:, :1])


def _init_routing() -> Iterator[Sample]:
    usual = sample(
        "counts",
        x=normal(7, 8),
        expert_idx=integers(0, 6, 7, 3),
        active_num=21,
        expert_num=7,
        expert_tokens_num_type=1,
        expert_tokens_num_flag=True,
    )
    yield from in_each_float(usual)
    yield usual.but("cumulative ends", expert_tokens_num_type=..., active_num=0)
    yield usual.but("few rows, and no flag", active_num=5, expert_tokens_num_flag=...)
    yield usual.but("int8 rows", x=codes(7, 8), scale=positive(7))
    yield usual.but("int8 rows, named", x=codes(7, 8), scale=positive(7), x_dtype=torch.int8)
    yield usual.but("bfloat16 rows, named", x_dtype=torch.bfloat16)
    part = usual.but("some of the experts", active_expert_range=[2, 5])
    yield part
    yield part.but("pairs, and the order", expert_tokens_num_type=2, row_idx_type=1)
    yield part.but("dynamic", quant_mode=1)
    yield part.but("smoothed by expert", quant_mode=1, scale=positive(3, 8))
    yield part.but("static", quant_mode=0, scale=30 * positive(1), offset=positive(1))
    yield usual.but(
        "a capacity", drop_pad_mode=1, expert_capacity=3, quant_mode=1, scale=positive(1, 8)
    )
    empty = usual.but("no tokens", x=normal(0, 8), expert_idx=integers(0, 6, 0, 3), quant_mode=1)
    yield empty
    yield empty.but("no tokens, and an empty scale", scale=positive(0))
    yield empty.but("no tokens, static", quant_mode=0, scale=positive(0), offset=positive(0))
    yield empty.but("no tokens, padded", scale=positive(0), drop_pad_mode=1, expert_capacity=2)
    yield usual.but("no active routes", active_expert_range=[6, 7], quant_mode=1)
    yield usual.limited("must be int32", expert_idx=usual.expert_idx.long())
    yield usual.limited("must be float32", scale=normal(7))
    yield usual.limited("5120", expert_num=5121, expert_tokens_num_type=2)
    yield usual.refused("active_expert_range is [2, 8]", active_expert_range=[2, 8])
    yield usual.refused("expert_num is -1", expert_num=...)
    yield usual.refused("active_num is 5", active_num=5, drop_pad_mode=1, expert_capacity=3)
    yield usual.refused("quant_mode is 4", quant_mode=4)
    yield usual.refused("x_dtype is 1; it must name bfloat16", x_dtype=torch.int8)
    yield usual.refused("scale has shape (0,)", quant_mode=1, scale=positive(0))
    yield usual.refused("scale is missing", quant_mode=0)
    yield usual.refused("expert_idx has shape", expert_idx=usual.expert_idx.T)
    yield from _mx_routing(part)


def _finalize_routing() -> Iterator[Sample]:
    usual = sample(
        "by row",
        expanded_permuted_rows=normal(12, 6),
        skip1=None,
        skip2=None,
        bias=None,
        scales=normal(4, 3),
        expanded_src_to_dst_row=shuffled(12),
        export_for_source_row=integers(0, 5, 4, 3),
        drop_pad_mode=2,
    )
    yield from in_each_float(usual)
    yield usual.but("by column", drop_pad_mode=..., scales=positive(4, 3))
    yield usual.but("no scales", scales=None, k=3)
    full = usual.but("skips and a bias", skip1=normal(4, 6), skip2=normal(4, 6), bias=normal(5, 6))
    yield full
    for mode in (1, 3):
        yield full.but(
            f"dropped routes, mode {mode}",
            expanded_permuted_rows=normal(5, 3, 6),
            expanded_src_to_dst_row=shuffled(12) - 1,
            drop_pad_mode=mode,
        )
    yield usual.limited("must be int32", expanded_src_to_dst_row=shuffled(12).long())
    yield full.limited("skip2 needs skip1", skip1=None)
    yield usual.refused_by_value("holds -1", expanded_src_to_dst_row=shuffled(12) - 1)
    yield full.refused_by_value("export_for_source_row holds", bias=normal(1, 6))
    yield full.refused("export_for_source_row is missing", export_for_source_row=None)
    yield usual.refused("k is 2", k=2)
    yield usual.refused("drop_pad_mode is 4", drop_pad_mode=4)


RECORDS = [
    CallRecord(
        "npu_moe_token_permute", reference.npu_moe_token_permute, EXACT, _permute, ("tokens",)
    ),
    CallRecord(
        "npu_moe_token_unpermute",
        reference.npu_moe_token_unpermute,
        ELEMENTWISE,
        _unpermute,
        ("permuted_tokens", "probs"),
    ),
    CallRecord(
        "npu_moe_gating_top_k_softmax",
        reference.npu_moe_gating_top_k_softmax,
        ELEMENTWISE,
        _top_k_softmax,
    ),
    CallRecord("npu_moe_gating_top_k", reference.npu_moe_gating_top_k, ELEMENTWISE, _top_k, ("x",)),
    CallRecord("npu_moe_init_routing", reference.npu_moe_init_routing, EXACT, _first_init_routing),
    CallRecord(
        "npu_moe_compute_expert_tokens",
        reference.npu_moe_compute_expert_tokens,
        EXACT,
        _expert_tokens,
    ),
    CallRecord(
        "npu_moe_init_routing_v2",
        reference.npu_moe_init_routing_v2,
        ELEMENTWISE,
        _init_routing,
        only_checked="x_dtype",
    ),
    CallRecord(
        "npu_moe_finalize_routing",
        reference.npu_moe_finalize_routing,
        ELEMENTWISE,
        _finalize_routing,
        only_checked="k",
    ),
]
