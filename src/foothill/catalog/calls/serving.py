"""Attention for serving, and writes to its cache."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, float16, float32

from foothill.catalog.calls.attention import compressed_mask, random_mask
from foothill.catalog.calls.record import (
    EXACT,
    SUMMED,
    CallRecord,
    Sample,
    codes,
    in_each_float,
    int32,
    int64,
    normal,
    sample,
    shuffled,
)
from foothill.reference.calls import attention as reference


def _paged(lengths: Sequence[int], block_size: int, *widths: int) -> list[Tensor]:
    """A block table, and caches of two heads. All that no sequence uses is NaN or out of range."""
    most = -(-max(lengths) // block_size) + 1
    table = shuffled(len(lengths) * most).view(len(lengths), most)
    caches = [torch.full((table.numel(), block_size, 2, n), math.nan).bfloat16() for n in widths]
    for blocks, length in zip(table, lengths, strict=True):
        places = torch.arange(length)
        for cache in caches:
            cache[blocks[places // block_size], places % block_size] = normal(
                length, *cache.shape[2:]
            )
        blocks[-(-length // block_size) :] = 2**30
    return [table, *caches]


def _infer_attention() -> Iterator[Sample]:
    table, keys, values = _paged([20, 3, 37], 16, 8, 8)
    usual = sample(
        "paged TND",
        query=normal(9, 4, 8),
        key=keys.flatten(2),
        value=values.flatten(2),
        atten_mask=compressed_mask().to(torch.int8),
        actual_seq_lengths=[5, 8, 9],
        actual_seq_lengths_kv=[20, 3, 37],
        block_table=table,
        block_size=16,
        num_heads=4,
        num_key_value_heads=2,
        input_layout="TND",
        sparse_mode=3,
        scale=0.35,
    )
    yield usual
    yield usual.but("with lse", softmax_lse_flag=True).in_type(float16)
    yield usual.but("heads before places", key=keys.transpose(1, 2), value=values.transpose(1, 2))
    yield usual.but("no mask, the default scale", atten_mask=..., scale=...)
    freed = table.clone()
    freed[2, :2] = -1
    yield usual.but(
        "a window, with freed blocks", sparse_mode=4, pre_tokens=3, next_tokens=0, block_table=freed
    )
    yield usual.but("no keys", actual_seq_lengths_kv=[20, 0, 37], softmax_lse_flag=True)
    yield usual.but("a rotary part", query_rope=normal(9, 4, 2), key_rope=keys[..., :2].flatten(2))
    packed = usual.but(
        "TND",
        key=normal(12, 2, 8),
        value=normal(12, 2, 4),
        block_table=...,
        block_size=128,
        actual_seq_lengths_kv=[5, 10, 12],
    )
    yield packed
    yield packed.but("mode 2", sparse_mode=2, atten_mask=compressed_mask()[None, None])
    decode = usual.but(
        "decoding BSH",
        query=normal(3, 1, 32),
        input_layout=...,
        actual_seq_lengths=...,
        atten_mask=...,
        sparse_mode=...,
    )
    yield decode
    yield decode.but(
        "decoding BSND",
        query=normal(3, 1, 4, 8),
        input_layout="BSND",
        actual_seq_lengths_kv=[20, 3, 37, 99],
        actual_seq_lengths=[7],
    )
    yield decode.but("decoding with a mask", atten_mask=random_mask(3, 40), softmax_lse_flag=True)
    yield decode.but("decoding ignores the mode", atten_mask=compressed_mask(), sparse_mode=2)
    yield decode.but("decoding, leading 1s", atten_mask=compressed_mask()[None], sparse_mode=3)
    padded = sample(
        "padded BNSD",
        query=normal(2, 2, 5, 8),
        key=normal(2, 2, 7, 8).index_fill(2, int64(6), math.nan),
        value=normal(2, 2, 7, 8).index_fill(2, int64(6), math.nan),
        actual_seq_lengths=[5, 3],
        actual_seq_lengths_kv=[6],
        num_heads=2,
        input_layout="BNSD",
        softmax_lse_flag=True,
    )
    yield padded
    yield padded.but("padded and causal", atten_mask=compressed_mask(), sparse_mode=3)
    for shape in [(5, 7), (1, 5, 9), (2, 1, 5, 7)]:
        yield padded.but(f"a mask of {shape}", atten_mask=random_mask(*shape).byte())
    written = {"attention_out": normal(9, 4, 8), "softmax_lse": normal(1), "workspace": normal(1)}
    yield usual.but("the overload out", **written)
    yield usual.but(
        "out, with lse", **{**written, "softmax_lse": torch.ones(9, 4, 1)}, softmax_lse_flag=True
    )

    yield usual.in_type(float32).limited("float16 or bfloat16")
    yield packed.limited("share a type", value=packed.value.half())
    yield usual.limited("block_table must be int32", block_table=table.long())
    yield packed.limited("at most 64 times", query=normal(9, 130, 8), num_heads=130)
    yield packed.limited(
        "at most 4096", actual_seq_lengths=[9] * 4097, actual_seq_lengths_kv=[12] * 4097
    )
    yield decode.limited("multiple of 128", query=normal(3, 2, 32))
    yield padded.limited("must hide all", atten_mask=random_mask(5, 7), pre_tokens=0)
    table, keys, values = _paged([513] * 3, 128, 8, 8)
    yield decode.limited(
        "vllm-ascend#15503",
        key=keys.flatten(2),
        value=values.flatten(2),
        block_table=table,
        block_size=128,
        actual_seq_lengths_kv=[513],
        atten_mask=random_mask(1, 1, 1, 513),
    )
    yield usual.refused_by_value(
        "block_table holds 1073741824", actual_seq_lengths_kv=[20, 17, 37], **written
    )
    yield usual.refused_by_value("block_table holds -1", block_table=freed)
    yield usual.refused_by_value("has room for 64", actual_seq_lengths_kv=[20, 3, 65])
    yield usual.refused_by_value("covers 8 rows, but query has 9", actual_seq_lengths=[5, 8, 8])
    yield packed.refused_by_value("falls from 5 to 2", actual_seq_lengths_kv=[5, 5, 2])
    yield padded.refused_by_value("actual_seq_lengths_kv is 8", actual_seq_lengths_kv=[8])
    yield padded.refused_by_value(
        "atten_mask covers 5 queries and 4 keys", atten_mask=random_mask(5, 4)
    )
    yield usual.refused_by_value("not the compressed mask", atten_mask=~compressed_mask())
    yield usual.refused("key has shape", block_size=32)
    yield usual.refused("with a block_table it must be", key=usual.key.flatten(1))
    yield usual.refused("num_key_value_heads must be 2", num_key_value_heads=...)
    yield usual.refused("actual_seq_lengths_kv is missing", actual_seq_lengths_kv=...)
    yield usual.refused("block_table has shape", block_table=usual.block_table[:2])
    yield usual.refused("input_layout is 'BNSD_BSND'", input_layout="BNSD_BSND")
    yield usual.refused("attention_out has shape", **{**written, "attention_out": normal(9, 32)})


def _infer_attention_workspace() -> Iterator[Sample]:
    usual = next(_infer_attention())
    yield usual
    yield usual.refused("num_heads is 6", num_heads=6)


def _paged_attention() -> Iterator[Sample]:
    table, keys, values = _paged([20, 1, 37], 16, 8, 4)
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
    return (each for each in _paged_attention() if each.fate != "refused by value")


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


def _write(slots: str, **options: str) -> Iterator[Sample]:
    usual = sample(
        "a step",
        key=normal(5, 2, 16),
        value=normal(5, 2, 8),
        key_cache=normal(3, 4, 2, 16),
        value_cache=normal(3, 4, 2, 8),
        **{slots: int32(7, 0, -1, 10, 4)},
        **options,
    )
    yield from in_each_float(usual)
    yield usual.but("no tokens", key=normal(0, 2, 16), value=normal(0, 2, 8), **{slots: int32()})
    yield usual.refused_by_value(f"{slots} holds 12", **{slots: int32(7, 0, 1, 2, 12)})
    yield usual.refused("value is float16", value=usual.value.half())
    yield usual.refused("value_cache has shape", value_cache=normal(2, 4, 2, 8))


def _scatter_pa_kv_cache() -> Iterator[Sample]:
    usual, *others = _write("slot_mapping", cache_mode="Norm")
    yield from (usual, *others)
    yield usual.but(
        "in pieces", key_cache=normal(3, 2, 4, 16), value_cache=normal(3, 1, 4, 16), cache_mode=...
    )
    int8 = {
        "key": codes(5, 4, 16),
        "value": codes(5, 4, 16),
        "key_cache": codes(3, 2, 4, 32),
        "value_cache": codes(3, 2, 4, 32),
    }
    yield usual.but("int8 pieces", **int8, slot_mapping=usual.slot_mapping.long(), cache_mode=...)
    yield usual.limited(
        "share a type", value=usual.value.half(), value_cache=usual.value_cache.half()
    )
    yield usual.limited("contiguous", value=normal(5, 2, 16)[..., :8])
    yield usual.refused("in cache_mode 'PA_NZ'", cache_mode=...)
    yield usual.refused_by_value("slot_mapping holds -2", slot_mapping=int32(7, 0, -2, 2, 1))


def _reshape_and_cache() -> Iterator[Sample]:
    usual, *others = _write("slot_indices")
    yield from (usual, *others)
    yield usual.but("any negative slot", slot_indices=int32(7, -5, -1, 10, 4))


def _scatter_nd_update() -> Iterator[Sample]:
    usual = sample(
        "rows", self=normal(6, 2, 3), indices=int32([4], [-1], [0]), updates=normal(3, 2, 3)
    )
    yield from in_each_float(usual)
    yield usual.but(
        "two indices",
        self=codes(6, 2, 3),
        indices=int64([[4, 1], [0, -1]], [[5, 0], [4, 0]]),
        updates=codes(2, 2, 3),
    )
    yield usual.limited("int64 or int8", self=codes(6, 2, 3).int(), updates=codes(3, 2, 3).int())
    yield usual.limited("at least 2 dimensions", indices=int32(4), updates=normal(2, 3))
    yield usual.refused_by_value("indices holds 6", indices=int32([4], [1], [6]))
    yield usual.refused_by_value("indices holds -2", indices=int32([4], [1], [-2]))
    yield usual.refused("updates has shape", updates=normal(3, 6))


RECORDS = [
    CallRecord(
        "npu_fused_infer_attention_score",
        reference.npu_fused_infer_attention_score,
        SUMMED,
        _infer_attention,
    ),
    CallRecord(
        "_npu_fused_infer_attention_score_get_max_workspace",
        reference.workspace,
        EXACT,
        _infer_attention_workspace,
    ),
    CallRecord("_npu_paged_attention", reference.npu_paged_attention, SUMMED, _paged_attention),
    CallRecord(
        "_npu_paged_attention_get_workspace", reference.workspace, EXACT, _paged_attention_workspace
    ),
    CallRecord(
        "_npu_flash_attention_qlens",
        reference.npu_flash_attention_qlens,
        SUMMED,
        _flash_attention_qlens,
    ),
    CallRecord(
        "npu_scatter_pa_kv_cache", reference.npu_scatter_pa_kv_cache, EXACT, _scatter_pa_kv_cache
    ),
    CallRecord(
        "_npu_reshape_and_cache", reference.npu_reshape_and_cache, EXACT, _reshape_and_cache
    ),
    CallRecord(
        "npu_scatter_nd_update_", reference.npu_scatter_nd_update_, EXACT, _scatter_nd_update
    ),
]
