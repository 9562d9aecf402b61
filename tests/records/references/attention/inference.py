"""npu_fused_infer_attention_score, and the calls that are like it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from records.references.attention.sequences import (
    NO_WINDOW,
    attend,
    from_cache,
    hidden_keys,
    log_sum_exp,
    masked_scores,
    split,
    zero_output,
)
from records.references.values import Array, Value, wide


def _real(sequence: Array, scale: Array | None, offset: Array | None) -> Array:
    if scale is None:
        return sequence
    shape = (1,) if scale.size == 1 else (len(sequence), 1, -1)
    return np.asarray(
        (sequence + wide(offset, 0).reshape(() if offset is None else shape))
        * wide(scale).reshape(shape)
    )


def npu_fused_infer_attention_score(
    query: Array,
    key: Array,
    value: Array,
    atten_mask: Array | None = None,
    actual_seq_lengths: Sequence[int] | None = None,
    actual_seq_lengths_kv: Sequence[int] | None = None,
    block_table: Array | None = None,
    query_rope: Array | None = None,
    key_rope: Array | None = None,
    num_heads: int = 1,
    scale: float = 1.0,
    pre_tokens: int = NO_WINDOW,
    next_tokens: int = NO_WINDOW,
    input_layout: str = "BSH",
    num_key_value_heads: int = 0,
    sparse_mode: int = 0,
    inner_precise: int = 0,
    block_size: int = 0,
    softmax_lse_flag: bool = False,
    key_antiquant_scale: Array | None = None,
    key_antiquant_offset: Array | None = None,
    value_antiquant_scale: Array | None = None,
    value_antiquant_offset: Array | None = None,
    dequant_scale_query: Array | None = None,
    learnable_sink: Array | None = None,
    pse_shift: Array | None = None,
    **destinations: Array,
) -> list[Value]:
    input_layout, *out_layout = input_layout.split("_")
    key_heads, is_packed = num_key_value_heads or num_heads, input_layout in ("TND", "NTD")

    def cut(sequences: list[Array], lengths: Sequence[int] | None) -> list[Array]:
        if is_packed or lengths is None:
            return sequences
        return [sequence[:, : lengths[b % len(lengths)]] for b, sequence in enumerate(sequences)]

    is_decoding = not is_packed and query.shape[input_layout.index("S")] == 1

    def by_query(x: Array, layout: str = input_layout) -> list[Array]:
        sequences = split(x, layout, num_heads, actual_seq_lengths)
        return sequences if is_decoding else cut(sequences, actual_seq_lengths)

    def by_key(x: Array) -> list[Array]:
        lengths = actual_seq_lengths_kv
        if block_table is None or lengths is None:
            return cut(split(wide(x), input_layout, key_heads, lengths), lengths)
        x = np.moveaxis(x, -2, 1).reshape(len(x), block_size, key_heads, -1)
        return [from_cache(x, row, lengths[b % len(lengths)]) for b, row in enumerate(block_table)]

    qs, ks, vs = by_query(wide(query)), by_key(key), by_key(value)
    ks = [_real(k, key_antiquant_scale, key_antiquant_offset) for k in ks]
    vs = [_real(v, value_antiquant_scale, value_antiquant_offset) for v in vs]
    if dequant_scale_query is not None:
        by_head = wide(query).reshape(dequant_scale_query.size, -1)
        qs = by_query((by_head * wide(dequant_scale_query).reshape(-1, 1)).reshape(query.shape))
    if query_rope is not None and key_rope is not None:
        qs = [np.concatenate(pair, 2) for pair in zip(qs, by_query(wide(query_rope)), strict=True)]
        ks = [np.concatenate(pair, 2) for pair in zip(ks, by_key(key_rope), strict=True)]
    out = zero_output(query, input_layout, num_heads, vs[0].shape[2])
    rows = (
        (query.shape[input_layout.index("T")], num_heads)
        if is_packed
        else (len(query), num_heads, query.shape[input_layout.index("S")])
    )
    lse = np.zeros((*rows, 1))
    outs, lses = by_query(out), by_query(lse, "TND" if is_packed else "BNSD")
    for b, (q, k, v) in enumerate(zip(qs, ks, vs, strict=True)):
        mask = atten_mask
        is_compressed = mask is not None and mask.shape[-2:] == (2048, 2048)
        has_window = query_rope is not None or (learnable_sink is not None and is_compressed)
        mode = 0 if is_decoding and not has_window else sparse_mode
        if mask is not None and is_decoding and mode < 2:
            mask = None if is_compressed else mask[b % len(mask)].reshape(1, -1)
        elif mask is not None and mask.ndim == 4:
            mask = mask[b % len(mask)]
        hidden = hidden_keys(mask, mode, pre_tokens, next_tokens, q.shape[1], k.shape[1])
        scores = masked_scores(q, k, scale, hidden)
        if pse_shift is not None:
            scores += wide(pse_shift)[b % len(pse_shift), :, : q.shape[1], : k.shape[1]]
        outs[b][...], *statistics = attend(scores, v, learnable_sink)
        lses[b][...] = log_sum_exp(*statistics)
    if out_layout:
        out = out.reshape(*out.shape[:2], num_heads, -1) if input_layout == "BSH" else out
        out = np.einsum(f"{input_layout.replace('H', 'ND')}->{out_layout[0]}", out)
    results = [
        Value(out, (query if query_rope is None else query_rope).dtype.name),
        Value(lse if softmax_lse_flag else np.zeros(0), "float32"),
    ]
    if (untouched := destinations.get("softmax_lse")) is not None and not softmax_lse_flag:
        results[1] = Value(wide(untouched), untouched.dtype.name)
    return results


def npu_fused_infer_attention_score_v2(
    actual_seq_qlen: Sequence[int] | None = None,
    actual_seq_kvlen: Sequence[int] | None = None,
    dequant_scale_key: Array | None = None,
    dequant_offset_key: Array | None = None,
    dequant_scale_value: Array | None = None,
    dequant_offset_value: Array | None = None,
    num_query_heads: int = 1,
    softmax_scale: float = 1.0,
    query_quant_mode: int = 0,
    return_softmax_lse: bool = False,
    **others: Any,
) -> list[Value]:
    return npu_fused_infer_attention_score(
        actual_seq_lengths=actual_seq_qlen,
        actual_seq_lengths_kv=actual_seq_kvlen,
        key_antiquant_scale=dequant_scale_key,
        key_antiquant_offset=dequant_offset_key,
        value_antiquant_scale=dequant_scale_value,
        value_antiquant_offset=dequant_offset_value,
        num_heads=num_query_heads,
        scale=softmax_scale,
        softmax_lse_flag=return_softmax_lse,
        **others,
    )


def npu_prompt_flash_attention(
    scale_value: float = 1.0, next_tokens: int = 0, **others: Any
) -> list[Value]:
    return npu_fused_infer_attention_score(scale=scale_value, next_tokens=next_tokens, **others)[:1]


def workspace(**arguments: Any) -> list[Value]:
    return [Value(np.zeros(1, np.int64), "uint8")]


def npu_attention_update(
    lse: Sequence[Array], local_out: Sequence[Array], update_type: int
) -> list[Value]:
    out, whole = np.zeros(local_out[0].shape), np.logaddexp.reduce([wide(part) for part in lse])
    for part_lse, part_out in zip(lse, local_out, strict=True):
        for row in np.flatnonzero(part_lse != -np.inf):
            out[row] += np.exp(part_lse[row] - whole[row]) * wide(part_out[row])
    return [Value(out, local_out[0].dtype.name), Value(whole, "float32")][: 1 + update_type]
