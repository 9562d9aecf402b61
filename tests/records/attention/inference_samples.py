"""Samples of npu_fused_infer_attention_score, from which the calls like it start too."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, float16, float32

from records.attention.paging import as_nz, paged
from records.attention.training import compressed_mask, random_mask
from records.record import (
    Sample,
    codes,
    int32,
    int64,
    normal,
    positive,
    sample,
)


def _without_ropes() -> Iterator[Sample]:
    table, keys, values = paged([20, 3, 37], 16, 8, 8)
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
    yield padded.but("a bias", pse_shift=normal(1, 2, 5, 7))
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
        table, keys, values = paged([20, 3, 37], block_size, 8, 8)
        caches = {"key": keys.flatten(2), "value": values.flatten(2)}
        yield decode.limited("of 16 if Sq is 1", **caches, block_table=table, block_size=block_size)
    yield padded.limited("must hide all", atten_mask=random_mask(5, 7), pre_tokens=0)
    table, keys, values = paged([513] * 3, 128, 8, 8)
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
    yield decode.refused("pse_shift is given", pse_shift=normal(3, 4, 1, 16))
    yield usual.refused("key has shape", block_size=32)
    yield usual.refused("inner_precise is 4", inner_precise=4)
    yield usual.refused("with a block_table it must be", key=usual.key.flatten(1))
    yield usual.refused("num_key_value_heads must be 2", num_key_value_heads=...)
    yield usual.refused("actual_seq_lengths_kv is missing", actual_seq_lengths_kv=...)
    yield usual.refused("block_table has shape", block_table=usual.block_table[:2])
    yield usual.refused("input_layout is 'BNSD_BSH'", input_layout="BNSD_BSH")
    yield usual.refused("attention_out has shape", **{**written, "attention_out": normal(9, 32)})


def roped(width: int, rope_width: int = 64, key_heads: int = 1, block_size: int = 16) -> Sample:
    """A step of paged decoding in BSND, whose values are its keys."""
    table, keys, ropes = paged([20, 3], block_size, width, rope_width, heads=key_heads)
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


def _with_queries(usual: Sample, count: int, heads: int) -> Sample:
    query, rope = (
        normal(2, count, heads, tensor.shape[3]) for tensor in (usual.query, usual.query_rope)
    )
    label = f"{usual.label}: {count} queries of {heads} heads"
    return usual.but(label, query=query, query_rope=rope, num_heads=heads)


def _with_ropes() -> Iterator[Sample]:
    latent, narrow = roped(512), roped(128, key_heads=2)
    causal = {"atten_mask": compressed_mask(), "sparse_mode": 3}
    window = {**causal, "sparse_mode": 4, "pre_tokens": 1, "next_tokens": 0}
    for usual in (latent, narrow):
        yield usual
        yield usual.but("ropes, and mode 3", **causal, softmax_lse_flag=True)
        yield usual.but("ropes, and a window", **window)
        yield usual.but("ropes, and a full mask", atten_mask=random_mask(2, 1, 1, 48))
        caches = {
            name: as_nz(usual.arguments[name].unflatten(2, (usual.num_key_value_heads, -1)))
            for name in ("key", "value", "key_rope")
        }
        yield usual.but("NZ caches", **caches, **window)
    yield narrow.but("ropes, and mode 2", atten_mask=compressed_mask(), sparse_mode=2)
    yield _with_queries(latent, 1, 128)
    yield _with_queries(latent, 2, 4).but("MLA with two queries", **causal)
    yield roped(512, block_size=528)
    yield latent.but(
        "MLA in TND",
        query=normal(3, 128, 512),
        query_rope=normal(3, 128, 64),
        num_heads=128,
        input_layout="TND",
        actual_seq_lengths=[1, 3],
        **window,
    )

    yield roped(40).limited("those of query 128 or 512")
    yield roped(128, rope_width=32).limited("must be 64 wide")
    for heads in (3, 256):
        yield _with_queries(latent, 1, heads).limited("a power of two up to 128")
    yield latent.limited("the shape of key", value=latent.value[..., :128].clone())
    yield roped(512, key_heads=2).limited("num_key_value_heads 1")
    yield _with_queries(roped(128), 1, 128).limited("at most 64 times")
    yield latent.limited("must be 0, 3 or 4", atten_mask=compressed_mask(), sparse_mode=2)
    yield roped(512, block_size=24).limited("a multiple of 16 up to 1024")
    yield _with_queries(narrow, 2, 2).limited("a multiple of 128")
    yield latent.refused(
        "in sparse_mode 4, has shape", atten_mask=random_mask(2, 48), sparse_mode=4
    )
    yield narrow.refused("key has shape", key=caches["key"].view(-1, 2, 4, 16, 32))


def _in_each_layout() -> Iterator[Sample]:
    shapes = {"BSH": (2, 5, 24), "BSND": (2, 5, 3, 8), "BNSD": (2, 3, 5, 8)}
    shapes |= {"TND": (5, 3, 8), "NTD": (3, 5, 8)}
    for layout in [
        *("NTD", "TND_NTD", "NTD_TND", "BNSD_BSND", "BSH_BNSD", "BSND_BNSD"),
        *("BSH_NBSD", "BSND_NBSD", "BNSD_NBSD"),
    ]:
        yield sample(
            f"the layout {layout}",
            **{name: normal(*shapes[layout.split("_")[0]]) for name in ("query", "key", "value")},
            actual_seq_lengths=[2, 5],
            actual_seq_lengths_kv=[3, 5],
            num_heads=3,
            input_layout=layout,
            softmax_lse_flag=True,
        )
    latent = roped(512)
    caches = {name: latent.arguments[name][:, None] for name in ("key", "value", "key_rope")}
    queries = {name: latent.arguments[name].transpose(1, 2) for name in ("query", "query_rope")}
    yield latent.but("MLA with heads first", **caches, **queries, input_layout="BNSD_NBSD")


def int8_caches(block_size: int = 128) -> Sample:
    return sample(
        "int8 caches",
        query=normal(2, 4, 1, 128),
        key=as_nz(codes(4, block_size, 2, 128)),
        value=as_nz(codes(4, block_size, 2, 128)),
        key_antiquant_scale=(positive(2, 1, 128) / 64).bfloat16(),
        value_antiquant_scale=(positive(2, 1, 128) / 64).bfloat16(),
        actual_seq_lengths_kv=[block_size + 9, 3],
        block_table=int32([3, 0], [1, -1]),
        block_size=block_size,
        num_heads=4,
        num_key_value_heads=2,
        input_layout="BNSD",
        scale=0.09,
    )


def _with_int8_caches() -> Iterator[Sample]:
    usual = int8_caches()
    offsets = {f"{name}_antiquant_offset": 20 * normal(2, 1, 128) for name in ("key", "value")}
    shifted = usual.but("int8 with offsets", **offsets, softmax_lse_flag=True)
    yield from (usual, shifted)
    yield shifted.but("int8, and no keys", actual_seq_lengths_kv=[0, 3])

    def scales(*shape: int) -> dict[str, Tensor]:
        return {n: x.reshape(shape) for n, x in shifted.arguments.items() if "antiquant" in n}

    yield shifted.but("int8 in BSH", query=normal(2, 1, 512), input_layout="BSH", **scales(256))
    yield shifted.but(
        "int8 in BSND, with padding",
        query=normal(2, 3, 4, 128),
        input_layout="BSND",
        actual_seq_lengths=[3, 1],
        **scales(2, 128),
    )
    plain = {name: codes(2, 2, 140, 128) for name in ("key", "value")}
    yield shifted.but("int8 keys that are not paged", **plain, block_table=...)
    yield usual.limited("Sq at most 16", query=normal(2, 4, 17, 128))
    yield int8_caches(256).limited("block_size 128 or 512")
    yield usual.limited("offsets must be bfloat16", query=usual.query.half())
    yield usual.limited("(heads, 1, D) for input_layout BNSD", **scales(256))
    yield usual.refused("value_antiquant_scale is missing", value_antiquant_scale=...)
    yield usual.refused("key_antiquant_scale has shape", key_antiquant_scale=normal(128))
    yield usual.refused("value is bfloat16; it must be int8", value=usual.value.bfloat16())
    yield usual.refused("query is int8", query=codes(2, 4, 1, 128))
    yield usual.refused(
        "key_rope is given", query_rope=normal(2, 4, 1, 64), key_rope=normal(4, 2, 128, 64)
    )
    yield roped(128).refused("key_antiquant_scale is given", key_antiquant_scale=normal(128))


def samples() -> Iterator[Sample]:
    yield from _without_ropes()
    yield from _with_ropes()
    yield from _in_each_layout()
    yield from _with_int8_caches()
