"""The ATB library's attention."""

from collections.abc import Iterator

import torch
from torch import float16, float32

from records.attention.paging import paged
from records.record import (
    EXACT,
    SUMMED,
    CallRecord,
    Sample,
    in_each_float,
    int32,
    int64,
    normal,
    sample,
)
from records.references.attention import atb as reference
from records.references.attention.inference import workspace


def _paged_attention() -> Iterator[Sample]:
    table, keys, values = paged([20, 1, 37], 16, 8, 4)
    usual = sample(
        "a step",
        query=normal(3, 4, 8),
        key_cache=keys,
        value_cache=values,
        num_kv_heads=2,
        num_heads=4,
        scale_value=0.35,
        block_table=table,
        context_lens=int32(20, 1, 37),
        out=normal(3, 4, 4),
    )
    yield from in_each_float(usual)
    yield usual.refused("num_heads is 2", num_kv_heads=4, num_heads=2)
    yield usual.refused("out has shape", out=normal(3, 4, 8))
    yield usual.refused("out is float32", out=usual.out.float())
    yield usual.refused(
        "context_lens has shape (2,)", context_lens=int32(20, 1), block_table=table[:2]
    )
    yield usual.refused_by_value("block_table holds", context_lens=int32(20, 1, 49))
    yield usual.refused_by_value("context_lens holds 65", context_lens=int32(20, 1, 65))
    yield usual.refused_by_value("context_lens holds -1", context_lens=int32(20, -1, 37))
    yield usual.but("a padded sequence", context_lens=int32(20, 0, 37))


def _paged_attention_workspace() -> Iterator[Sample]:
    return (decode for decode in _paged_attention() if decode.fate != "refused by value")


def _flash_attention_qlens() -> Iterator[Sample]:
    usual = next(_paged_attention()).but(
        "a prefill",
        query=normal(12, 4, 8),
        mask=torch.ones(128, 128).triu(1).bfloat16(),
        seq_len=int32(4, 1, 7),
        out=normal(12, 4, 4),
    )
    yield from in_each_float(usual)
    yield usual.but("flat heads", query=normal(12, 32), out=normal(12, 16))
    yield usual.refused("mask has shape", mask=normal(12, 12))
    yield usual.refused_by_value("seq_len covers 21 rows", seq_len=int32(4, 5, 12))
    yield usual.refused_by_value("less than seq_len's 2", seq_len=int32(3, 2, 7))


def _paged_attention_mla() -> Iterator[Sample]:
    usual = next(_paged_attention()).but("a step", value_cache=..., mla_vheadsize=4)
    yield from in_each_float(usual)
    yield usual.but("whole keys", mla_vheadsize=8, out=normal(3, 4, 8))
    yield usual.refused("mla_vheadsize is 9", mla_vheadsize=9)
    yield usual.refused("key_cache has shape", key_cache=normal())
    yield usual.refused("out has shape", mla_vheadsize=5)
    yield usual.refused_by_value("block_table holds", context_lens=int32(20, 1, 49))


def _flash_attention_unpad() -> Iterator[Sample]:
    usual = sample(
        "three images",
        query=normal(12, 4, 8),
        key=normal(12, 2, 8),
        value=normal(12, 2, 6),
        seq_len=int32(4, 1, 7),
        scale_value=0.35,
        num_heads=4,
        num_kv_heads=2,
        out=normal(12, 4, 6),
    )
    yield from in_each_float(usual)
    yield usual.but("an empty sequence", seq_len=int64(5, 0, 7))
    yield usual.refused("num_heads is 2", num_heads=2, num_kv_heads=4)
    yield usual.refused("key has shape", key=normal(13, 2, 8))
    yield usual.refused("out is float16", out=usual.out.half())
    yield usual.refused_by_value("seq_len covers 21 rows", seq_len=int32(4, 5, 12))


def _ring_mla() -> Iterator[Sample]:
    usual = sample(
        "the new tokens",
        q_nope=normal(7, 4, 128),
        q_rope=normal(7, 4, 64),
        k_nope=normal(7, 2, 128),
        k_rope=normal(7, 1, 64).expand(-1, 2, -1),
        value=normal(7, 2, 128),
        mask=torch.ones(512, 512).triu(1).bfloat16(),
        seqlen=int32(4, 1, 2),
        head_num=4,
        kv_head_num=2,
        qk_scale=0.07,
        mask_type="mask_type_triu",
    )
    yield usual
    yield usual.but("high precision", kernel_type="kernel_type_high_precision").in_type(float16)
    yield usual.but("a mask each", mask=torch.ones(3, 512, 512), input_layout="type_bsnd")
    longer = usual.but("other numbers of keys", seqlen=int32([2, 2, 3], [5, 0, 2]))
    yield longer
    earlier = {"pre_out": normal(7, 4, 128), "prev_lse": normal(4, 7, dtype=float32)}
    merged = longer.but(
        "a prefix", **earlier, calc_type="calc_type_default", mask_type="no_mask", mask=normal(1)
    )
    yield merged
    yield merged.but("the first ring reads no earlier result", calc_type="calc_type_first_ring")
    written = {"output": normal(7, 4, 128), "softmax_lse": normal(4, 7, dtype=float32)}
    yield merged.but("the overload out", **written)
    yield usual.in_type(float32).limited("float16 or bfloat16")
    yield usual.limited("128 wide", value=normal(7, 2, 64))
    yield usual.limited("every sequence a query", seqlen=int32(4, 0, 3))
    yield usual.refused("mask has shape", mask=normal(128, 128))
    yield usual.refused("k_rope has shape", k_rope=normal(7, 1, 64))
    yield usual.refused("input_layout is 'type_bnsd'", input_layout="type_bnsd")
    yield merged.refused("prev_lse is missing", prev_lse=...)
    yield merged.refused("prev_lse has shape", prev_lse=merged.prev_lse.T)
    yield merged.refused("output is float16", **written | {"output": merged.pre_out.half()})
    yield merged.refused_by_value(
        "seqlen covers 8 rows, but k_nope has 7", seqlen=int32([2, 2, 3], [5, 1, 2]), **written
    )


RECORDS = [
    CallRecord(
        "_npu_paged_attention",
        reference.npu_paged_attention,
        SUMMED,
        _paged_attention,
        only_checked="num_heads num_kv_heads out",
    ),
    CallRecord("_npu_paged_attention_get_workspace", workspace, EXACT, _paged_attention_workspace),
    CallRecord(
        "_npu_flash_attention_qlens",
        reference.npu_flash_attention_qlens,
        SUMMED,
        _flash_attention_qlens,
        only_checked="num_heads num_kv_heads mask",
    ),
    CallRecord(
        "_npu_paged_attention_mla",
        reference.npu_paged_attention_mla,
        SUMMED,
        _paged_attention_mla,
        only_checked="num_heads num_kv_heads mla_vheadsize out",
    ),
    CallRecord(
        "_npu_flash_attention_unpad",
        reference.npu_flash_attention_unpad,
        SUMMED,
        _flash_attention_unpad,
        only_checked="num_heads num_kv_heads out",
    ),
    CallRecord(
        "npu_ring_mla",
        reference.npu_ring_mla,
        SUMMED,
        _ring_mla,
        only_checked="mask head_num kv_head_num input_layout output softmax_lse",
    ),
]
