"""Attention for inference."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, float16, float32

from records.attention.training import compressed_mask, random_mask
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
    shuffled,
)
from records.references import attention as reference


def _paged(lengths: Sequence[int], block_size: int, *widths: int, heads: int = 2) -> list[Tensor]:
    """A block table, and caches. All that no sequence uses is NaN or out of range."""
    most = -(-max(lengths) // block_size) + 1
    table = shuffled(len(lengths) * most).view(len(lengths), most)
    caches = [
        torch.full((table.numel(), block_size, heads, n), math.nan).bfloat16() for n in widths
    ]
    for blocks, length in zip(table, lengths, strict=True):
        places = torch.arange(length)
        for cache in caches:
            cache[blocks[places // block_size], places % block_size] = normal(
                length, *cache.shape[2:]
            )
        blocks[-(-length // block_size) :] = 2**30
    return [table, *caches]


def _as_nz(cache: Tensor) -> Tensor:
    """From (blocks, block_size, heads, D) in a 16-bit type."""
    return cache.reshape(*cache.shape[:3], -1, 16).permute(0, 2, 3, 1, 4).contiguous()


def _without_ropes() -> Iterator[Sample]:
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
    for choice in (1, 3):
        yield usual.but(f"inner_precise {choice}", inner_precise=choice)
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
    yield decode.but("decoding with a mask", atten_mask=random_mask(3, 64), softmax_lse_flag=True)
    yield decode.but("decoding with inner_precise 1", inner_precise=1)
    yield decode.but(
        "decoding ignores the window", atten_mask=compressed_mask(), sparse_mode=4, pre_tokens=1
    )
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
    yield decode.limited("inner_precise must be 0 or 1", inner_precise=2)
    yield decode.limited("as wide as block_table", atten_mask=random_mask(3, 63))
    for block_size in (5, 24, 528):
        table, keys, values = _paged([20, 3, 37], block_size, 8, 8)
        caches = {"key": keys.flatten(2), "value": values.flatten(2)}
        yield decode.limited("of 16 if Sq is 1", **caches, block_table=table, block_size=block_size)
    yield padded.limited("must hide all", atten_mask=random_mask(5, 7), pre_tokens=0)
    table, keys, values = _paged([513] * 3, 128, 8, 8)
    yield decode.limited(
        "vllm-ascend#15503",
        key=keys.flatten(2),
        value=values.flatten(2),
        block_table=table,
        block_size=128,
        actual_seq_lengths_kv=[513],
        atten_mask=random_mask(1, 1, 1, 768),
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
    yield usual.refused("inner_precise is 4", inner_precise=4)
    yield usual.refused("with a block_table it must be", key=usual.key.flatten(1))
    yield usual.refused("num_key_value_heads must be 2", num_key_value_heads=...)
    yield usual.refused("actual_seq_lengths_kv is missing", actual_seq_lengths_kv=...)
    yield usual.refused("block_table has shape", block_table=usual.block_table[:2])
    yield usual.refused("input_layout is 'BNSD_BSND'", input_layout="BNSD_BSND")
    yield usual.refused("attention_out has shape", **{**written, "attention_out": normal(9, 32)})


def _roped(width: int, rope_width: int = 64, key_heads: int = 1, block_size: int = 16) -> Sample:
    """A step of paged decoding in BSND, whose values are its keys."""
    table, keys, ropes = _paged([20, 3], block_size, width, rope_width, heads=key_heads)
    return sample(
        f"ropes, and heads of {width}",
        query=normal(2, 1, 2, width),
        key=keys.flatten(2),
        value=keys.flatten(2),
        query_rope=normal(2, 1, 2, rope_width),
        key_rope=ropes.flatten(2),
        actual_seq_lengths_kv=[20, 3],
        block_table=table,
        block_size=block_size,
        num_heads=2,
        num_key_value_heads=key_heads,
        input_layout="BSND",
        scale=0.05,
    )


def _with_queries(roped: Sample, count: int, heads: int) -> Sample:
    query, rope = (
        normal(2, count, heads, tensor.shape[3]) for tensor in (roped.query, roped.query_rope)
    )
    label = f"{roped.label}: {count} queries of {heads} heads"
    return roped.but(label, query=query, query_rope=rope, num_heads=heads)


def _with_ropes() -> Iterator[Sample]:
    latent, narrow = _roped(512), _roped(128, key_heads=2)
    causal = {"atten_mask": compressed_mask(), "sparse_mode": 3}
    window = {**causal, "sparse_mode": 4, "pre_tokens": 1, "next_tokens": 0}
    for usual in (latent, narrow):
        yield usual
        yield usual.but("ropes, and mode 3", **causal, softmax_lse_flag=True)
        yield usual.but("ropes, and a window", **window)
        yield usual.but("ropes, and a full mask", atten_mask=random_mask(2, 1, 1, 48))
        caches = {
            name: _as_nz(usual.arguments[name].unflatten(2, (usual.num_key_value_heads, -1)))
            for name in ("key", "value", "key_rope")
        }
        yield usual.but("NZ caches", **caches, **window)
    yield narrow.but("ropes, and mode 2", atten_mask=compressed_mask(), sparse_mode=2)
    yield _with_queries(latent, 1, 128)
    yield _with_queries(latent, 2, 4).but("MLA with two queries", **causal)
    yield _roped(512, block_size=528)
    yield latent.but(
        "MLA in TND",
        query=normal(3, 128, 512),
        query_rope=normal(3, 128, 64),
        num_heads=128,
        input_layout="TND",
        actual_seq_lengths=[1, 3],
        **window,
    )

    yield _roped(40).limited("those of query 128 or 512")
    yield _roped(128, rope_width=32).limited("must be 64 wide")
    for heads in (3, 256):
        yield _with_queries(latent, 1, heads).limited("a power of two up to 128")
    yield _roped(512, key_heads=2).limited("num_key_value_heads 1")
    yield _with_queries(_roped(128), 1, 128).limited("at most 64 times")
    yield latent.limited("must be 0, 3 or 4", atten_mask=compressed_mask(), sparse_mode=2)
    yield _roped(512, block_size=24).limited("a multiple of 16 up to 1024")
    yield _with_queries(narrow, 2, 2).limited("a multiple of 128")
    yield latent.refused(
        "in sparse_mode 4, has shape", atten_mask=random_mask(2, 48), sparse_mode=4
    )
    yield narrow.refused("key has shape", key=caches["key"].view(-1, 2, 4, 16, 32))


def _infer_attention() -> Iterator[Sample]:
    yield from _without_ropes()
    yield from _with_ropes()


def _infer_attention_workspace() -> Iterator[Sample]:
    usual, *others = _infer_attention()
    yield usual
    yield usual.but("inner_precise 1", inner_precise=1)
    yield from (other for other in others if other.fate == "limited")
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


RECORDS = [
    CallRecord(
        "npu_fused_infer_attention_score",
        reference.npu_fused_infer_attention_score,
        SUMMED,
        _infer_attention,
        only_checked="attention_out block_size num_heads num_key_value_heads",
    ),
    CallRecord(
        "_npu_fused_infer_attention_score_get_max_workspace",
        reference.workspace,
        EXACT,
        _infer_attention_workspace,
    ),
    CallRecord(
        "_npu_paged_attention",
        reference.npu_paged_attention,
        SUMMED,
        _paged_attention,
        only_checked="num_heads num_kv_heads out",
    ),
    CallRecord(
        "_npu_paged_attention_get_workspace", reference.workspace, EXACT, _paged_attention_workspace
    ),
    CallRecord(
        "_npu_flash_attention_qlens",
        reference.npu_flash_attention_qlens,
        SUMMED,
        _flash_attention_qlens,
        only_checked="num_heads num_kv_heads mask",
    ),
]
