"""The ATB library's attention."""

from typing import Any

import numpy as np

from records.references.attention.sequences import (
    attend,
    from_cache,
    log_sum_exp,
    masked_scores,
    split,
)
from records.references.values import Array, Value, wide


def npu_flash_attention_qlens(
    query: Array,
    key_cache: Array,
    value_cache: Array,
    block_table: Array,
    mask: Array | None,
    seq_len: Array,
    context_lens: Array,
    num_kv_heads: int,
    num_heads: int,
    scale_value: float,
    out: Array,
) -> list[Value]:
    result, ends = np.zeros((len(query), num_heads, value_cache.shape[3])), list(seq_len.cumsum())
    qs = split(
        wide(query).reshape(len(query), num_heads, key_cache.shape[3]), "TND", num_heads, ends
    )
    for q, target, blocks, length in zip(
        qs, split(result, "TND", num_heads, ends), block_table, context_lens, strict=True
    ):
        k, v = from_cache(key_cache, blocks, length), from_cache(value_cache, blocks, length)
        is_later = np.arange(length) > np.arange(length - q.shape[1], length)[:, None]
        target[...] = attend(masked_scores(q, k, scale_value, is_later), v)[0]
    return [Value(result.reshape(out.shape), out.dtype.name)]


def npu_paged_attention(context_lens: Array, **arguments: Any) -> list[Value]:
    ones = np.ones_like(context_lens)
    return npu_flash_attention_qlens(
        mask=None, seq_len=ones, context_lens=context_lens, **arguments
    )


def npu_paged_attention_mla(key_cache: Array, mla_vheadsize: int, **others: Any) -> list[Value]:
    values = key_cache[..., :mla_vheadsize]
    return npu_paged_attention(key_cache=key_cache, value_cache=values, **others)


def _packed(x: Array, lengths: Array) -> list[Array]:
    return split(x, "TND", x.shape[1], list(lengths.cumsum()))


def npu_flash_attention_unpad(
    query: Array,
    key: Array,
    value: Array,
    seq_len: Array,
    scale_value: float,
    num_heads: int,
    num_kv_heads: int,
    out: Array,
) -> list[Value]:
    result = np.zeros(out.shape)
    parts = [_packed(x, seq_len) for x in (wide(query), wide(key), wide(value), result)]
    for q, k, v, target in zip(*parts, strict=True):
        target[...] = attend(masked_scores(q, k, scale_value, np.array(False)), v)[0]
    return [Value(result, out.dtype.name)]


def npu_ring_mla(
    q_nope: Array,
    q_rope: Array,
    k_nope: Array,
    k_rope: Array,
    value: Array,
    seqlen: Array,
    pre_out: Array | None = None,
    prev_lse: Array | None = None,
    qk_scale: float = 1,
    mask_type: str | None = None,
    calc_type: str | None = None,
    **unread: Any,
) -> list[Value]:
    query = np.concatenate([wide(q_nope), wide(q_rope)], 2)
    key = np.concatenate([wide(k_nope), wide(k_rope)], 2)
    out, lse = np.zeros((*query.shape[:2], value.shape[2])), np.zeros((*query.shape[:2], 1))
    lengths = np.atleast_2d(seqlen)
    by_query = [_packed(x, lengths[0]) for x in (query, out, lse)]
    by_key = [_packed(x, lengths[-1]) for x in (key, wide(value))]
    for q, its_out, its_lse, k, v in zip(*by_query, *by_key, strict=True):
        i, j = np.indices((q.shape[1], k.shape[1]))
        scores = masked_scores(q, k, qk_scale, (j > i) & (mask_type == "mask_type_triu"))
        its_out[...], *statistics = attend(scores, v)
        its_lse[...] = log_sum_exp(*statistics)
    if calc_type == "calc_type_default":
        earlier = wide(prev_lse).T[..., None]
        whole = np.logaddexp(lse, earlier)
        out, lse = out * np.exp(lse - whole) + wide(pre_out) * np.exp(earlier - whole), whole
    return [Value(out, q_nope.dtype.name), Value(lse[..., 0].T, "float32")]
