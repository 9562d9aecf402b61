"""The indexer, and attention over the keys that it chooses."""

from collections.abc import Iterator

import torch
from torch import Tensor, float16, float32

from records.attention.paging import paged
from records.record import (
    SUMMED,
    CallRecord,
    Sample,
    int32,
    integers,
    normal,
    sample,
)
from records.references.attention import sparse as reference


def _indexer(block_size: int = 16, heads: int = 3, width: int = 128) -> Sample:
    table, keys = paged([20, 2, 37], block_size, width, heads=1)
    return sample(
        "paged TND",
        query=normal(9, heads, width),
        key=keys,
        weights=normal(9, heads),
        actual_seq_lengths_query=int32(5, 8, 9),
        actual_seq_lengths_key=int32(20, 2, 37),
        block_table=table,
        layout_query="TND",
        layout_key="PA_BSND",
        sparse_count=18,
    )


def _lightning_indexer() -> Iterator[Sample]:
    usual = _indexer()
    yield usual
    yield usual.but("with scores", return_value=True).in_type(float16)
    yield usual.but("all is visible", sparse_mode=0, weights=usual.weights.float())
    yield usual.but(
        "rows left over, and no keys",
        actual_seq_lengths_query=int32(5, 5, 7),
        actual_seq_lengths_key=int32(0, 2, 37),
    )
    yield usual.but("ties", weights=torch.zeros(9, 3).bfloat16())
    yield usual.but(
        "TND",
        key=normal(30, 1, 128),
        actual_seq_lengths_key=int32(20, 23, 30),
        block_table=...,
        layout_key="TND",
    )
    whole = sample(
        "BSND", query=normal(2, 4, 3, 128), key=normal(2, 9, 1, 128), weights=normal(2, 4, 3)
    )
    yield whole
    padded = whole.but(
        "padded BSND",
        actual_seq_lengths_query=int32(2, 4),
        actual_seq_lengths_key=int32(9, 5),
        return_value=True,
    )
    yield padded
    yield padded.but(
        "paged BSND", key=normal(3, 16, 1, 128), block_table=int32([2], [0]), layout_key="PA_BSND"
    )
    yield usual.in_type(float32).limited("float16 or bfloat16")
    yield usual.limited("must be int32", block_table=usual.block_table.long())
    yield usual.limited("query and key must share a type", key=usual.key.half())
    yield usual.limited("or be float32", weights=usual.weights.half())
    yield usual.limited("query and weights must share a type", weights=usual.weights.float()).on(
        "950"
    )
    yield usual.limited("a multiple of 1024", sparse_count=2049)
    yield _indexer(block_size=5).limited("a multiple of 16")
    yield _indexer(width=64).limited("each 128 wide")
    yield _indexer(heads=65).limited("at most 64 heads")
    yield usual.refused("layout_key is 'BSND'", layout_key=...)
    yield usual.refused("key has shape", key=normal(12, 16, 2, 128))
    yield usual.refused("weights has shape", weights=normal(9, 3, 1))
    yield usual.refused("actual_seq_lengths_key is missing", actual_seq_lengths_key=...)
    yield usual.refused("sparse_count is 0", sparse_count=0)
    yield usual.refused("pre_tokens is not implemented", pre_tokens=4)
    yield whole.refused("block_table is given", block_table=int32([0], [1]))
    yield usual.refused_by_value("block_table holds", actual_seq_lengths_key=int32(20, 17, 37))
    yield usual.refused_by_value("has room for 64", actual_seq_lengths_key=int32(20, 2, 65))
    yield usual.refused_by_value("covers 10 rows", actual_seq_lengths_query=int32(5, 8, 10))
    yield padded.refused_by_value(
        "actual_seq_lengths_key is 10", actual_seq_lengths_key=int32(10, 5)
    )


def _sparse(block_size: int = 16, heads: int = 2, width: int = 512) -> Sample:
    table, keys, values, ropes = paged([20, 2, 37], block_size, width, width, 64, heads=1)
    lists = [[19, 3, 16, 0], [17, -1, 5, -7], [1, 0, 9, -1], [36, 2, 2, 500], [-1, 0, 1, 2]]
    return sample(
        "paged TND",
        query=normal(5, heads, width),
        key=keys,
        value=values,
        sparse_indices=int32(*lists)[:, None],
        scale_value=0.05,
        block_table=table,
        actual_seq_lengths_query=int32(2, 3, 5),
        actual_seq_lengths_kv=int32(20, 2, 37),
        query_rope=normal(5, heads, 64),
        key_rope=ropes,
        layout_query="TND",
        layout_kv="PA_BSND",
        attention_mode=2,
    )


def _sparse_flash_attention() -> Iterator[Sample]:
    usual = _sparse()
    yield usual
    yield usual.but("with statistics", return_softmax_lse=True).in_type(float16)
    yield usual.but("all is visible", sparse_mode=0)
    yield usual.but("entries of four keys", sparse_block_size=4)
    yield usual.but("rows left over", actual_seq_lengths_query=int32(1, 1, 3))
    yield usual.but("empty lists", sparse_indices=usual.sparse_indices[..., :0])
    yield _sparse(heads=128)
    sinks = normal(2, dtype=float32)
    yield usual.but("sinks", sinks=sinks, return_softmax_lse=True).on("950")

    def keys(*leading: int) -> dict[str, Tensor]:
        widths = {"key": 512, "value": 512, "key_rope": 64}
        return {name: normal(*leading, 1, width) for name, width in widths.items()}

    yield usual.but(
        "TND", **keys(30), actual_seq_lengths_kv=int32(20, 23, 30), block_table=..., layout_kv="TND"
    )
    whole = sample(
        "BSND",
        query=normal(2, 3, 2, 512),
        query_rope=normal(2, 3, 2, 64),
        **keys(2, 9),
        sparse_indices=integers(0, 9, 2, 3, 1, 5),
        scale_value=0.05,
        attention_mode=2,
        return_softmax_lse=True,
    )
    yield whole
    yield whole.but(
        "padded BSND", actual_seq_lengths_query=int32(1, 3), actual_seq_lengths_kv=int32(9, 6)
    )
    yield whole.but("blocks with gaps between them", key=normal(2, 11, 1, 512)[:, :9])
    yield usual.in_type(float32).limited("float16 or bfloat16")
    yield usual.limited("block_table must be int32", block_table=usual.block_table.long())
    yield usual.limited("sparse_indices must be int32", sparse_indices=usual.sparse_indices.long())
    yield usual.limited("share a type", value=usual.value.half())
    yield usual.limited("with a query_rope of 64", query_rope=..., key_rope=...)
    yield usual.limited("that divides", sparse_block_size=32)
    yield usual.limited("sparse_block_size must be 1", sparse_block_size=2).on("950")
    yield usual.limited("sinks needs product 950", sinks=sinks)
    yield _sparse(block_size=5).limited("a multiple of 16")
    yield _sparse(width=64).limited("512 wide")
    yield _sparse(heads=3).limited("a power of two")
    yield usual.refused("attention_mode is 0, which is not implemented", attention_mode=...)
    yield usual.refused("sparse_indices has shape", sparse_indices=usual.sparse_indices[:, 0])
    yield usual.refused("key_rope is missing", key_rope=...)
    yield usual.refused("sparse_block_size is 0", sparse_block_size=0)
    yield usual.refused_by_value(
        "sparse_indices holds -14", sparse_indices=usual.sparse_indices * 2
    )
    yield usual.refused_by_value("block_table holds", block_table=usual.block_table.roll(1, 1))
    yield usual.refused_by_value("has room for 64", actual_seq_lengths_kv=int32(20, 2, 65))


RECORDS = [
    CallRecord(
        "npu_lightning_indexer",
        reference.npu_lightning_indexer,
        SUMMED,
        _lightning_indexer,
        only_checked="layout_query layout_key",
    ),
    CallRecord(
        "npu_sparse_flash_attention",
        reference.npu_sparse_flash_attention,
        SUMMED,
        _sparse_flash_attention,
        only_checked="layout_query layout_kv attention_mode",
    ),
]
