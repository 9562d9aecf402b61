"""Attention for training, and its gradient."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from records.references.attention.sequences import (
    NO_WINDOW,
    attend,
    for_each_query_head,
    hidden_keys,
    masked_scores,
    split,
)
from records.references.values import Array, Value, wide


class _Training(NamedTuple):
    query: Array
    key: Array
    value: Array
    head_num: int
    input_layout: str
    pse: Array | None = None
    atten_mask: Array | None = None
    pre_tockens: int = NO_WINDOW
    next_tockens: int = NO_WINDOW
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
        return split(x, self.layout, self.head_num, ends)

    def by_key(self, x: Array) -> list[Array]:
        ends = self.actual_seq_kvlen and list(np.maximum.accumulate(self.actual_seq_kvlen))
        heads = self.key.shape[2] if self.layout == "BSND" else 0
        return split(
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
                masked_scores(
                    q, k, scale, hidden_keys(mask, *window, q.shape[1], k.shape[1]), wide(bias)
                ),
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
        for part, values in zip(target, attend(scores, v, a.sink), strict=True):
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
        ds = p * (g @ for_each_query_head(np.nan_to_num(v), len(q)).swapaxes(1, 2) - along)
        dqs[b][...] = scale_value * ds @ for_each_query_head(np.nan_to_num(k), len(q))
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
