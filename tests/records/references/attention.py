"""Attention and its caches, a sequence at a time, with the whole matrix of scores.

A sequence is (heads, positions, width).
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from records.references.values import Array, Value, wide

_NO_WINDOW = 2**31 - 1


def _sequences(x: Array, layout: str, heads: int, ends: Sequence[int] | None = None) -> list[Array]:
    """Views, which may be written."""
    if layout == "TND":
        return [sequence.swapaxes(0, 1) for sequence in np.split(x, list(ends or ()))[:-1]]
    batch = list(x.swapaxes(0, 1) if layout == "SBH" else x)
    if layout == "BNSD":
        return batch
    width = int(np.prod(x.shape[2:])) // heads
    return [sequence.reshape(len(sequence), heads, width).swapaxes(0, 1) for sequence in batch]


def _zeros_like(query: Array, layout: str, heads: int, width: int) -> Array:
    return np.zeros((*query.shape[:-1], heads * width if "H" in layout else width))


def _hidden(mask: Array | None, mode: int, before: int, after: int, m: int, n: int) -> Array:
    i, j = np.indices((m, n))
    if mask is None:
        return np.zeros((m, n), bool)
    if mode < 2:
        return np.asarray(mask[..., :m, :n] != 0)
    distance = j - i - (0 if mode == 2 else n - m)
    return np.asarray((distance < -before) | (distance > after) if mode == 4 else distance > 0)


def _for_each_query_head(x: Array, heads: int) -> Array:
    return x[np.arange(heads) // (heads // len(x))]


def _scores(q: Array, k: Array, scale: float, hidden: Array, bias: Any = 0) -> Array:
    return np.where(
        hidden, -np.inf, scale * (q @ _for_each_query_head(k, len(q)).swapaxes(1, 2) + bias)
    )


def _attend(scores: Array, v: Array, sink: Array | None = None) -> tuple[Array, Array, Array]:
    """The output, each row's largest score, and its sum."""
    extra = np.broadcast_to(wide(sink, -np.inf).reshape(-1, 1, 1), (*scores.shape[:2], 1))
    scores = np.concatenate([scores, extra], 2)
    largest = np.nan_to_num(scores.max(2, keepdims=True), neginf=0)
    powers = np.exp(scores - largest)
    total = powers.sum(2, keepdims=True)
    weights = powers[..., :-1] / np.where(total == 0, 1, total)
    # Values that nobody sees may hold anything.
    is_seen = np.expand_dims(np.isfinite(scores[..., :-1]).any(1), -1)
    return weights @ np.where(is_seen, _for_each_query_head(v, len(scores)), 0), largest, total


class _Training(NamedTuple):
    query: Array
    key: Array
    value: Array
    head_num: int
    input_layout: str
    pse: Array | None = None
    atten_mask: Array | None = None
    pre_tockens: int = _NO_WINDOW
    next_tockens: int = _NO_WINDOW
    inner_precise: int = 0
    actual_seq_qlen: Sequence[int] | None = None
    actual_seq_kvlen: Sequence[int] | None = None
    sparse_mode: int = 0
    softmax_layout: str = ""
    sink: Array | None = None
    sync: bool = False

    @property
    def layout(self) -> str:
        return self.input_layout.upper()

    def by_query(self, x: Array) -> list[Array]:
        ends = self.actual_seq_qlen and list(np.maximum.accumulate(self.actual_seq_qlen))
        return _sequences(x, self.layout, self.head_num, ends)

    def by_key(self, x: Array) -> list[Array]:
        ends = self.actual_seq_kvlen and list(np.maximum.accumulate(self.actual_seq_kvlen))
        heads = self.key.shape[2] if self.layout == "BSND" else 0
        return _sequences(
            x,
            self.layout,
            heads or self.head_num * self.key.shape[-1] // self.query.shape[-1],
            ends,
        )

    def statistics(self, x: Array) -> list[Array]:
        if self.layout != "TND":
            return list(x)
        parts = self.by_query(x)
        return (
            parts
            if self.softmax_layout
            else [part.swapaxes(0, 1).reshape(part.shape) for part in parts]
        )

    def sequences(self, scale: float) -> Iterator[tuple[Array, Array, Array, Array]]:
        """q, k, v and the scores."""
        parts = (
            self.by_query(wide(self.query)),
            self.by_key(wide(self.key)),
            self.by_key(wide(self.value)),
        )
        for b, (q, k, v) in enumerate(zip(*parts, strict=True)):
            mask, bias = (
                array[b % len(array)] if array is not None and array.ndim == 4 else array
                for array in (self.atten_mask, self.pse)
            )
            window = self.sparse_mode, self.pre_tockens, self.next_tockens
            yield (
                q,
                k,
                v,
                _scores(q, k, scale, _hidden(mask, *window, q.shape[1], k.shape[1]), wide(bias)),
            )


def npu_fusion_attention(scale: float = 1.0, **arguments: Any) -> list[Value]:
    a = _Training(**arguments)
    out = np.zeros((*a.query.shape[:-1], a.query.shape[-1] * a.value.shape[-1] // a.key.shape[-1]))
    rows = (
        a.query.shape[:2]
        if a.layout == "TND"
        else (len(a.by_query(out)), *a.by_query(out)[0].shape[:2])
    )
    largest, total = np.zeros((2, *rows, 8))
    targets = zip(a.by_query(out), a.statistics(largest), a.statistics(total), strict=True)
    for (_, _, v, scores), target in zip(a.sequences(scale), targets, strict=True):
        for part, values in zip(target, _attend(scores, v, a.sink), strict=True):
            part[...] = values
    dtype = a.query.dtype.name
    return [
        Value(out, dtype),
        Value(largest, "float32"),
        Value(total, "float32"),
        Value(np.zeros(0), dtype),
    ]


def _summed_to(shape: tuple[int, ...], x: Array) -> Array:
    """Undoes a broadcast from `shape`."""
    x = x.sum(tuple(range(x.ndim - len(shape))))
    return np.asarray(x.sum(tuple(i for i, size in enumerate(shape) if size == 1), keepdims=True))


def npu_fusion_attention_grad(
    dy: Array,
    softmax_max: Array,
    softmax_sum: Array,
    attention_in: Array,
    scale_value: float = 1.0,
    **arguments: Any,
) -> list[Value]:
    a = _Training(**arguments)
    dq, dk, dv = (np.zeros(array.shape) for array in (a.query, a.key, a.value))
    dpse, dsink = (np.zeros(0 if array is None else array.shape) for array in (a.pse, a.sink))
    maxima, sums = a.statistics(wide(softmax_max)), a.statistics(wide(softmax_sum))
    dys, outs = a.by_query(wide(dy)), a.by_query(wide(attention_in))
    dqs, dks, dvs = a.by_query(dq), a.by_key(dk), a.by_key(dv)
    for b, (q, k, v, scores) in enumerate(a.sequences(scale_value)):
        g, out, largest, total = dys[b], outs[b], maxima[b][..., :1], sums[b][..., :1]
        total = np.where(total == 0, 1, total)
        p, along = np.exp(scores - largest) / total, (g * out).sum(2, keepdims=True)
        ds = p * (g @ _for_each_query_head(np.nan_to_num(v), len(q)).swapaxes(1, 2) - along)
        dqs[b][...] = scale_value * ds @ _for_each_query_head(np.nan_to_num(k), len(q))
        for head in range(len(q)):
            shared = head // (len(q) // len(k))
            dks[b][shared] += scale_value * ds[head].T @ q[head]
            dvs[b][shared] += p[head].T @ g[head]
        if a.pse is not None:
            part = dpse[b % len(dpse)] if dpse.ndim == 4 else dpse
            part += scale_value * _summed_to(part.shape, ds)
        if a.sink is not None:
            dsink -= (np.exp(wide(a.sink)[:, None, None] - largest) / total * along).sum((1, 2))
    pairs = zip((dq, dk, dv, dpse, dsink), (a.query, a.key, a.value, a.pse, a.sink), strict=True)
    return [Value(grad, (a.query if x is None else x).dtype.name) for grad, x in pairs]


def _from_cache(cache: Array, blocks: Array, length: int) -> Array:
    """`cache` is (blocks, block_size, heads, width). Blocks that do not exist read as NaN."""
    block, place = np.divmod(np.arange(length), cache.shape[1])
    exists = (blocks[block] >= 0) & (blocks[block] < len(cache))
    tokens = wide(cache[blocks[block] * exists, place])
    return np.where(exists[:, None, None], tokens, np.nan).swapaxes(0, 1)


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
    pre_tokens: int = _NO_WINDOW,
    next_tokens: int = _NO_WINDOW,
    input_layout: str = "BSH",
    num_key_value_heads: int = 0,
    sparse_mode: int = 0,
    inner_precise: int = 0,
    block_size: int = 0,
    softmax_lse_flag: bool = False,
    **destinations: Array,
) -> list[Value]:
    key_heads, is_packed = num_key_value_heads or num_heads, input_layout == "TND"

    def cut(sequences: list[Array], lengths: Sequence[int] | None) -> list[Array]:
        if is_packed or lengths is None:
            return sequences
        return [sequence[:, : lengths[b % len(lengths)]] for b, sequence in enumerate(sequences)]

    is_decoding = not is_packed and query.shape[input_layout.index("S")] == 1

    def by_query(x: Array, layout: str = input_layout) -> list[Array]:
        sequences = _sequences(x, layout, num_heads, actual_seq_lengths)
        return sequences if is_decoding else cut(sequences, actual_seq_lengths)

    def by_key(x: Array) -> list[Array]:
        lengths = actual_seq_lengths_kv
        if block_table is None or lengths is None:
            return cut(_sequences(wide(x), input_layout, key_heads, lengths), lengths)
        x = np.moveaxis(x, -2, 1).reshape(len(x), block_size, key_heads, -1)
        return [_from_cache(x, row, lengths[b % len(lengths)]) for b, row in enumerate(block_table)]

    qs, ks, vs = by_query(wide(query)), by_key(key), by_key(value)
    if query_rope is not None and key_rope is not None:
        qs = [np.concatenate(pair, 2) for pair in zip(qs, by_query(wide(query_rope)), strict=True)]
        ks = [np.concatenate(pair, 2) for pair in zip(ks, by_key(key_rope), strict=True)]
    out = _zeros_like(query, input_layout, num_heads, vs[0].shape[2])
    rows = (
        query.shape[:2]
        if is_packed
        else (len(query), num_heads, query.shape[input_layout.index("S")])
    )
    lse = np.zeros((*rows, 1))
    outs, lses = by_query(out), by_query(lse, "TND" if is_packed else "BNSD")
    for b, (q, k, v) in enumerate(zip(qs, ks, vs, strict=True)):
        mask, mode = atten_mask, 0 if is_decoding and query_rope is None else sparse_mode
        if mask is not None and is_decoding and mode < 2:
            is_compressed = mask.shape[-2:] == (2048, 2048)
            mask = None if is_compressed else mask[b % len(mask)].reshape(1, -1)
        elif mask is not None and mask.ndim == 4:
            mask = mask[b % len(mask)]
        hidden = _hidden(mask, mode, pre_tokens, next_tokens, q.shape[1], k.shape[1])
        outs[b][...], largest, total = _attend(_scores(q, k, scale, hidden), v)
        with np.errstate(divide="ignore"):
            lses[b][...] = largest + np.log(total)
    results = [
        Value(out, query.dtype.name),
        Value(lse if softmax_lse_flag else np.zeros(0), "float32"),
    ]
    if (untouched := destinations.get("softmax_lse")) is not None and not softmax_lse_flag:
        results[1] = Value(wide(untouched), untouched.dtype.name)
    return results


def workspace(**arguments: Any) -> list[Value]:
    return [Value(np.zeros(1, np.int64), "uint8")]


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
    qs = _sequences(
        wide(query).reshape(len(query), num_heads, key_cache.shape[3]), "TND", num_heads, ends
    )
    for q, target, blocks, length in zip(
        qs, _sequences(result, "TND", num_heads, ends), block_table, context_lens, strict=True
    ):
        k, v = _from_cache(key_cache, blocks, length), _from_cache(value_cache, blocks, length)
        is_later = np.arange(length) > np.arange(length - q.shape[1], length)[:, None]
        target[...] = _attend(_scores(q, k, scale_value, is_later), v)[0]
    return [Value(result.reshape(out.shape), out.dtype.name)]


def npu_paged_attention(context_lens: Array, **arguments: Any) -> list[Value]:
    ones = np.ones_like(context_lens)
    return npu_flash_attention_qlens(
        mask=None, seq_len=ones, context_lens=context_lens, **arguments
    )


def npu_scatter_pa_kv_cache(
    key: Array,
    value: Array,
    key_cache: Array,
    value_cache: Array,
    slot_mapping: Array,
    cache_mode: str | None = "PA_NZ",
) -> list[Value]:
    results = []
    for tokens, cache in [(key, key_cache), (value, value_cache)]:
        written = wide(cache)
        for token, slot in zip(wide(tokens), slot_mapping, strict=True):
            if slot >= 0 and cache_mode == "PA_NZ":
                block, place = divmod(slot, cache.shape[-2])
                written[block, ..., place, :] = token.reshape(*cache.shape[1:-2], -1)
            elif slot >= 0:
                written[divmod(slot, cache.shape[1])] = token
        results.append(Value(written, cache.dtype.name))
    return results


def npu_reshape_and_cache(slot_indices: Array, **arguments: Any) -> list[Value]:
    return npu_scatter_pa_kv_cache(slot_mapping=slot_indices, cache_mode="Norm", **arguments)


def npu_scatter_nd_update_(self: Array, indices: Array, updates: Array) -> list[Value]:
    written = wide(self)
    for row in np.ndindex(indices.shape[:-1]):
        if -1 not in indices[row]:
            written[tuple(indices[row])] = wide(updates[row])
    return [Value(written, self.dtype.name)]
