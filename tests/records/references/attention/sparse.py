"""The indexer and sparse attention, a query at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from records.references.attention.sequences import (
    attend,
    from_cache,
)
from records.references.values import Array, Value, wide


def _queries(
    query: Array, layout: str, lengths: Array | None
) -> Iterator[tuple[int, tuple[int, ...], int]]:
    """Each query's sequence, its index in the tensor, and how many queries follow it."""
    if layout == "TND" and lengths is not None:
        for b, (start, end) in enumerate(zip([0, *lengths], lengths, strict=False)):
            yield from ((b, (t,), end - 1 - t) for t in range(start, end))
        return
    for b in range(len(query)):
        count = query.shape[1] if lengths is None else lengths[b]
        yield from ((b, (b, s), count - 1 - s) for s in range(count))


def _keys(x: Array, b: int, layout: str, lengths: Any, block_table: Array | None) -> Array:
    """One sequence's, as (keys, width)."""
    if block_table is not None:
        return np.asarray(from_cache(x, block_table[b], lengths[b])[0])
    if layout == "TND":
        return wide(x[[0, *lengths][b] : lengths[b], 0])
    return wide(x[b, : None if lengths is None else lengths[b], 0])


def npu_lightning_indexer(
    query: Array,
    key: Array,
    weights: Array,
    actual_seq_lengths_query: Array | None = None,
    actual_seq_lengths_key: Array | None = None,
    block_table: Array | None = None,
    layout_query: str = "BSND",
    layout_key: str = "BSND",
    sparse_count: int = 2048,
    sparse_mode: int = 3,
    return_value: bool = False,
) -> list[Value]:
    shape = (*query.shape[:-2], 1, sparse_count)
    indices, values = np.full(shape, -1), np.full(shape, -np.inf)
    for b, at, later in _queries(query, layout_query, actual_seq_lengths_query):
        keys = _keys(key, b, layout_key, actual_seq_lengths_key, block_table)
        keys = keys[: max(len(keys) - later, 0)] if sparse_mode == 3 else keys
        scores = wide(weights[at]) @ np.maximum(wide(query[at]) @ keys.T, 0)
        best = np.argsort(-scores, kind="stable")[:sparse_count]
        indices[at][0, : len(best)], values[at][0, : len(best)] = best, scores[best]
    return [
        Value(indices, "int32"),
        Value(values if return_value else np.zeros(0), query.dtype.name),
    ]


def npu_sparse_flash_attention(
    query: Array,
    key: Array,
    value: Array,
    sparse_indices: Array,
    scale_value: float,
    block_table: Array | None = None,
    actual_seq_lengths_query: Array | None = None,
    actual_seq_lengths_kv: Array | None = None,
    query_rope: Array | None = None,
    key_rope: Array | None = None,
    sparse_block_size: int = 1,
    layout_query: str = "BSND",
    layout_kv: str = "BSND",
    sparse_mode: int = 3,
    attention_mode: int = 0,
    return_softmax_lse: bool = False,
    sinks: Array | None = None,
) -> list[Value]:
    out, (largest, total) = np.zeros(query.shape), np.zeros((2, *query.shape[:-1]))
    for b, at, later in _queries(query, layout_query, actual_seq_lengths_query):
        where = b, layout_kv, actual_seq_lengths_kv, block_table
        q, k, v = wide(query[at]), _keys(key, *where), _keys(value, *where)
        if query_rope is not None and key_rope is not None:
            q, k = np.hstack([q, wide(query_rope[at])]), np.hstack([k, _keys(key_rope, *where)])
        entries = [*sparse_indices[at][0].tolist(), -1]
        chosen = [
            j
            for entry in entries[: entries.index(-1)]
            for j in range(entry * sparse_block_size, (entry + 1) * sparse_block_size)
            if j < len(k) - (later if sparse_mode == 3 else 0)
        ]
        scores = scale_value * q @ k[chosen].T
        results = attend(scores[:, None], v[None, chosen], sinks)
        out[at], largest[at], total[at] = results[0][:, 0], results[1].ravel(), results[2].ravel()
    statistics = [
        np.expand_dims(x, -3) if return_softmax_lse else np.zeros(0) for x in (largest, total)
    ]
    return [Value(out, query.dtype.name), *[Value(x, "float32") for x in statistics]]
