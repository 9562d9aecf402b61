"""Attention for inference."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor, float16, float32

from records.attention import inference_samples
from records.attention.paging import as_nz
from records.attention.training import compressed_mask, random_mask
from records.record import (
    EXACT,
    SUMMED,
    CallRecord,
    Sample,
    codes,
    int32,
    normal,
    positive,
    sample,
)
from records.references.attention import inference as reference

_SECOND_NAMES = {
    "actual_seq_lengths": "actual_seq_qlen",
    "actual_seq_lengths_kv": "actual_seq_kvlen",
    "key_antiquant_scale": "dequant_scale_key",
    "key_antiquant_offset": "dequant_offset_key",
    "value_antiquant_scale": "dequant_scale_value",
    "value_antiquant_offset": "dequant_offset_value",
    "num_heads": "num_query_heads",
    "scale": "softmax_scale",
    "softmax_lse_flag": "return_softmax_lse",
}


def _for_second_version(first: Sample) -> Sample:
    """The label changes too, so a refusal must use the second version's names."""
    label = re.sub(r"\w+", lambda word: _SECOND_NAMES.get(word[0], word[0]), first.label)
    arguments = {_SECOND_NAMES.get(name, name): value for name, value in first.arguments.items()}
    return replace(first, label=label, arguments=arguments)


def _with_sinks(packed: Sample) -> Iterator[Sample]:
    usual = packed.but("sinks", learnable_sink=2 * normal(4), return_softmax_lse=True)
    yield usual
    yield usual.but("sinks, and no keys", actual_seq_kvlen=[20, 0, 37])
    decode = usual.but(
        "decoding with sinks keeps to its window",
        query=normal(3, 1, 4, 8),
        input_layout="BSND",
        sparse_mode=4,
        pre_tokens=2,
        next_tokens=0,
    )
    yield decode
    yield decode.but("decoding with sinks and a full mask", atten_mask=random_mask(3, 1, 64))
    yield usual.but(
        "sinks beside padding",
        **{
            name: normal(3, 5, 4 if name == "query" else 2, 8) for name in ("query", "key", "value")
        },
        input_layout="BSND",
        block_table=...,
        actual_seq_qlen=[5, 2, 0],
        actual_seq_kvlen=[4],
    )
    yield usual.limited("learnable_sink must be bfloat16", learnable_sink=normal(4, dtype=float32))
    yield usual.limited("at most 128 wide", value=normal(len(usual.key), 16, 2 * 136))
    yield usual.refused("learnable_sink has shape", learnable_sink=normal(2))


def _int8_mla() -> Iterator[Sample]:
    cache = as_nz(codes(4, 16, 1, 512))
    usual = _for_second_version(inference_samples.roped(512)).but(
        "int8 MLA",
        query=codes(2, 1, 2, 512),
        key=cache,
        value=cache,
        key_rope=as_nz(normal(4, 16, 1, 64)),
        block_table=int32([2, 0], [3, -1]),
        dequant_scale_query=positive(2, 1, 2) / 64,
        dequant_scale_key=positive(1) / 64,
        dequant_scale_value=positive(1) / 64,
        query_quant_mode=3,
        input_layout="BSND_NBSD",
    )
    yield usual
    yield usual.but(
        "int8 MLA in BSH", query=codes(2, 1, 1024), query_rope=normal(2, 1, 128), input_layout="BSH"
    )
    yield usual.but(
        "int8 MLA in TND",
        query=codes(3, 2, 512),
        query_rope=normal(3, 2, 64),
        dequant_scale_query=positive(3, 2) / 64,
        actual_seq_qlen=[2, 3],
        input_layout="TND_NTD",
        return_softmax_lse=True,
    )
    yield usual.limited("an int8 query needs", dequant_scale_key=usual.dequant_scale_key.half())
    yield usual.refused("query_quant_mode is 0", query_quant_mode=...)
    yield usual.refused("dequant_scale_query has shape", dequant_scale_query=positive(2, 2, 1))
    yield usual.refused("dequant_scale_key has shape", dequant_scale_key=positive(512))
    yield usual.refused("dequant_offset_key is given", dequant_offset_key=positive(1))
    yield usual.refused("query_rope is missing", query_rope=..., key_rope=...)
    yield usual.refused("dequant_scale_query is given", query=normal(2, 1, 2, 512))


def _second_version() -> Iterator[Sample]:
    usual, *others = map(_for_second_version, inference_samples.samples())
    yield from (usual, *others)
    yield from _with_sinks(usual)
    yield from _int8_mla()


def _workspace(samples: Iterator[Sample]) -> Iterator[Sample]:
    usual, *others = samples
    yield usual
    yield usual.but("inner_precise 1", inner_precise=1)
    yield from (other for other in others if other.fate == "limited")
    yield usual.refused("heads is 4, but query has 6", query=normal(9, 6, 8))


def _prompt_flash_attention() -> Iterator[Sample]:
    usual = sample(
        "no mask, so next_tokens does nothing",
        query=normal(2, 4, 5, 8),
        key=normal(2, 2, 7, 8),
        value=normal(2, 2, 7, 8),
        num_heads=4,
        num_key_value_heads=2,
        scale_value=0.35,
        input_layout="BNSD",
    )
    yield from (usual, usual.in_type(float16))
    padded = usual.but("padding", actual_seq_lengths=[5, 3], actual_seq_lengths_kv=[6, 7])
    yield padded
    yield padded.but("a shared bias", pse_shift=normal(1, 4, 5, 7))
    yield usual.but("only a bias", pse_shift=normal(2, 4, 5, 7), scale_value=0.0)
    yield usual.but("a window", atten_mask=compressed_mask(), sparse_mode=4, pre_tokens=2)
    yield usual.but("a full mask", atten_mask=random_mask(5, 7), next_tokens=7)
    yield usual.but("another layout for the result", input_layout="BNSD_BSND")
    packed = usual.but(
        "TND",
        query=normal(5, 4, 8),
        key=normal(7, 2, 8),
        value=normal(7, 2, 8),
        actual_seq_lengths=[2, 5],
        actual_seq_lengths_kv=[3, 7],
        input_layout="TND",
    )
    yield packed
    yield usual.limited("a product other than 950").on("950")
    yield usual.in_type(float32).limited("float16 or bfloat16")
    yield usual.limited("share a type", value=usual.value.half())
    yield usual.limited("at most 512 wide", value=normal(2, 2, 7, 513))
    yield usual.limited("must hide all", atten_mask=random_mask(5, 7))
    yield packed.limited(
        "at most 4096", actual_seq_lengths=[5] * 4097, actual_seq_lengths_kv=[7] * 4097
    )
    yield usual.refused("pse_shift has shape", pse_shift=normal(5, 7))
    yield packed.refused("pse_shift is given", pse_shift=normal(1, 4, 5, 7))
    yield usual.refused("key is int8", key=codes(2, 2, 7, 8))


def _attention_update() -> Iterator[Sample]:
    def parts(count: int, rows: int = 5, width: int = 16) -> dict[str, list[Tensor]]:
        return {
            "lse": [3 * normal(rows, dtype=float32) for _ in range(count)],
            "local_out": [normal(rows, width) for _ in range(count)],
        }

    usual = sample("three parts", **parts(3), update_type=1)
    yield usual
    yield usual.but("no lse", update_type=0).in_type(float32)
    yield usual.but("one part, in tuples", **{name: tuple(x) for name, x in parts(1).items()})
    yield usual.but("no rows", **parts(2, rows=0))
    yield usual.but("large scores", lse=[lse + 5000 for lse in usual.lse])
    empty = parts(2)
    empty["lse"][0][:2], empty["local_out"][0][:2], empty["lse"][1][0] = (
        -math.inf,
        math.nan,
        -math.inf,
    )
    yield usual.but("parts without keys", **empty)
    yield usual.limited("at most 16", **parts(17))
    yield usual.limited("a multiple of 8", **parts(2, width=12))
    yield usual.refused("lse has 2 tensors and local_out has 3", lse=usual.lse[:2])
    yield usual.refused("lse[0] is bfloat16", lse=[lse.bfloat16() for lse in usual.lse])
    yield usual.refused("local_out[2] has shape", local_out=[*usual.local_out[:2], normal(5, 8)])
    yield usual.refused("update_type is 2", update_type=2)


RECORDS = [
    CallRecord(
        "npu_fused_infer_attention_score",
        reference.npu_fused_infer_attention_score,
        SUMMED,
        inference_samples.samples,
        only_checked="attention_out block_size num_heads num_key_value_heads",
    ),
    CallRecord(
        "_npu_fused_infer_attention_score_get_max_workspace",
        reference.workspace,
        EXACT,
        lambda: _workspace(inference_samples.samples()),
    ),
    CallRecord(
        "npu_fused_infer_attention_score_v2",
        reference.npu_fused_infer_attention_score_v2,
        SUMMED,
        _second_version,
        only_checked=(
            "attention_out block_size num_query_heads num_key_value_heads query_quant_mode"
        ),
    ),
    CallRecord(
        "_npu_fused_infer_attention_score_v2_get_max_workspace",
        reference.workspace,
        EXACT,
        lambda: _workspace(_second_version()),
    ),
    CallRecord(
        "npu_prompt_flash_attention",
        reference.npu_prompt_flash_attention,
        SUMMED,
        _prompt_flash_attention,
        only_checked="num_heads num_key_value_heads",
    ),
    CallRecord("npu_attention_update", reference.npu_attention_update, SUMMED, _attention_update),
]
