"""Attention over sequences that lie one after another, as the ATB library offers it."""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import limits, rules
from foothill.composite.attention import kernel, layouts, merging, sequences
from foothill.composite.attention.tiles import Window
from foothill.composite.declaration import composite
from foothill.composite.rules import TensorMeta
from foothill.core.errors import require


def _counts(name: str, lengths: Tensor, of: str, rows: Tensor) -> list[int]:
    counts = rules.counts(name, lengths.tolist(), cumulative=False)
    rules.total(name, counts, len(rows), of)
    return counts


def _attend(
    tensors: dict[str, Tensor], queries: list[int], keys: list[int], scale: float, window: Window
) -> None:
    """The tensors are (T, heads, width), under the kernel's names."""
    runs = zip(layouts.runs(queries), layouts.runs(keys), strict=True)
    operands = {name: tensor.transpose(0, 1)[None] for name, tensor in tensors.items()}
    sequences.attend(operands, [kernel.Part(0, *rows, window) for rows in runs], scale)


class _Unpadded(NamedTuple):
    query: Tensor
    key: Tensor
    value: Tensor
    seq_len: Tensor
    out: Tensor


def _unpadded_rule(a: _Unpadded, num_heads: int, num_kv_heads: int) -> None:
    rules.floats(query=a.query)
    for name in ("key", "value", "out"):
        rules.dtype(name, getattr(a, name), a.query.dtype)
    layouts.check_heads("num_heads", num_heads, num_kv_heads)
    _, _, tokens, width = layouts.sizes("query", a.query, "TND", num_heads)
    value_width = layouts.sizes("value", a.value, "TND", num_kv_heads).width
    rules.shape("query", a.query, (tokens, num_heads, width))
    rules.shape("key", a.key, (tokens, num_kv_heads, width))
    rules.shape("value", a.value, (tokens, num_kv_heads, value_width))
    rules.shape("out", a.out, (tokens, num_heads, value_width))
    rules.dtype("seq_len", a.seq_len, *rules.INDICES)
    rules.shape("seq_len", a.seq_len, (None,))


@composite(rule=_unpadded_rule)
def flash_attention_unpad(a: _Unpadded, scale_value: float) -> None:
    """Attention with no mask: each token sees the whole of its sequence. It returns None.

    Args:
        query: floats, (T, num_heads, D).
        key, value: (T, num_kv_heads, D or Dv), in query's type.
        seq_len: integers on the CPU, (B,): each sequence's tokens. They sum to T.
        num_heads, num_kv_heads: in this order, which is the reverse of _npu_paged_attention's.
        out: (T, num_heads, Dv), in query's type. It is written.

    Outside check:
        Unchecked.
    """
    counts, out = _counts("seq_len", a.seq_len, "query", a.query), a.out.new_zeros(a.out.shape)
    tensors = {"query": a.query, "key": a.key, "value": a.value, "out": out}
    _attend(tensors, counts, counts, scale_value, Window())
    a.out.copy_(out)


class _Ring(NamedTuple):
    q_nope: Tensor
    q_rope: Tensor
    k_nope: Tensor
    k_rope: Tensor
    value: Tensor
    mask: Tensor
    seqlen: Tensor
    head_num: int
    kv_head_num: int
    pre_out: Tensor | None
    prev_lse: Tensor | None
    qk_scale: float
    kernel_type: str | None
    mask_type: str | None
    input_layout: str | None
    calc_type: str | None

    @property
    def is_causal(self) -> bool:
        return self.mask_type == "mask_type_triu"

    @property
    def merges(self) -> bool:
        return self.calc_type == "calc_type_default"

    def results(self) -> tuple[Tensor, Tensor]:
        query_lengths, key_lengths = self.seqlen.expand(2, -1)
        queries = _counts("seqlen", query_lengths, "q_nope", self.q_nope)
        keys = _counts("seqlen", key_lengths, "k_nope", self.k_nope)
        rows = self.q_nope.shape[:2]
        dtype = torch.float32 if self.merges else None
        out = self.q_nope.new_zeros(*rows, self.value.shape[2], dtype=dtype)
        maximum, total = out.new_zeros(2, *rows, 1, dtype=torch.float32)
        tensors = {"query": self.q_nope, "query_rope": self.q_rope, "value": self.value}
        tensors |= {"key": self.k_nope, "key_rope": self.k_rope}
        tensors |= {"out": out, "maximum": maximum, "total": total}
        window = Window(highest=0) if self.is_causal else Window()
        _attend(tensors, queries, keys, self.qk_scale, window)
        lse = (maximum + total.log())[..., 0]
        if self.merges and self.pre_out is not None and self.prev_lse is not None:
            out, lse = merging.merge([lse, self.prev_lse.T], [out, self.pre_out])
        return out, lse.T


def _check_options(a: _Ring) -> None:
    for name, choices in {
        "kernel_type": ("kernel_type_default", "kernel_type_high_precision"),
        "mask_type": ("no_mask", "mask_type_triu"),
        "input_layout": ("type_bsnd",),
        "calc_type": ("calc_type_first_ring", "calc_type_default"),
    }.items():
        rules.choice(name, getattr(a, name), (*choices, None))


def _ring_rule(a: _Ring) -> tuple[TensorMeta, TensorMeta]:
    _check_options(a)
    rules.floats(q_nope=a.q_nope)
    layouts.check_heads("head_num", a.head_num, a.kv_head_num)
    q, rope, v = (layouts.sizes(n, getattr(a, n), "TND", 0) for n in ("q_nope", "q_rope", "value"))
    for name, shape in {
        "q_nope": (q.length, a.head_num, q.width),
        "q_rope": (q.length, a.head_num, rope.width),
        "k_nope": (v.length, a.kv_head_num, q.width),
        "k_rope": (v.length, a.kv_head_num, rope.width),
        "value": (v.length, a.kv_head_num, v.width),
    }.items():
        rules.dtype(name, getattr(a, name), a.q_nope.dtype)
        rules.shape(name, getattr(a, name), shape)
    rules.dtype("seqlen", a.seqlen, *rules.INDICES)
    rules.shape("seqlen", a.seqlen, (None,), (2, None))
    if a.is_causal:
        rules.floats(mask=a.mask)
        rules.shape("mask", a.mask, (512, 512), (a.seqlen.shape[-1], 512, 512))
    out = TensorMeta((q.length, a.head_num, v.width), a.q_nope.dtype)
    lse = TensorMeta((a.head_num, q.length), torch.float32)
    if a.merges:
        require(pre_out=a.pre_out, prev_lse=a.prev_lse)
    _check_like("pre_out", a.pre_out, out)
    _check_like("prev_lse", a.prev_lse, lse)
    return out, lse


def _check_like(name: str, tensor: Tensor | None, result: TensorMeta) -> None:
    rules.dtype(name, tensor, result.dtype)
    rules.shape(name, tensor, result.shape)


_RING_LIMITS = [
    limits.types("q_nope", *rules.HALVES),
    limits.needs(
        "a head of q_nope and of value must be 128 wide, and one of q_rope 64",
        lambda q_nope, q_rope, value: (
            [x.shape[2] for x in (q_nope, q_rope, value)] == [128, 64, 128]
        ),
    ),
    limits.needs(
        "seqlen must give every sequence a query",
        lambda seqlen: 0 not in seqlen.expand(2, -1)[0].tolist(),
        reads_values=True,
    ),
]


@composite(rule=_ring_rule, limits=_RING_LIMITS)
def ring_mla(a: _Ring) -> tuple[Tensor, Tensor]:
    """Attention over one part of each sequence's keys, merged with that over the earlier parts.

    It is `torch_npu.atb.npu_ring_mla`. The scores are qk_scale * (q_nope @ k_nope.T + q_rope @
    k_rope.T). The keywords `output` and `softmax_lse` choose the overload `.out`, and may be the
    same tensors as pre_out and prev_lse.

    Args:
        q_nope, q_rope: floats, (Tq, head_num, D or R).
        k_nope, k_rope, value: (Tk, kv_head_num, D or R or Dv), in the same type.
        seqlen: integers on the CPU, which sum to Tq and Tk: (B,) for both queries and keys, or
            (2, B) for each. A sequence may have no keys.
        mask_type: 'no_mask', the default, or 'mask_type_triu', with which query i sees keys
            j <= i, even if there are more keys than queries.
        mask: with 'mask_type_triu', floats of (512, 512) or (B, 512, 512). Its values are not read.
        calc_type: 'calc_type_default' merges with pre_out and prev_lse, as npu_attention_update
            would. 'calc_type_first_ring', which None stands for, does not read them.
        pre_out, prev_lse: an earlier call's results.
        kernel_type: 'kernel_type_default' or 'kernel_type_high_precision'.
        input_layout: 'type_bsnd'.

    Returns:
        output: (Tq, head_num, Dv), in q_nope's type.
        softmax_lse: float32, (head_num, Tq).

    Readings:
        A query that has seen no key gives zeros, and a log-sum-exp of -inf.
        The sources want no fewer keys than queries, unless there are none. Callers break that, so
            it is no limit.

    Outside check:
        Golden.
    """
    return a.results()


def _ring_out_rule(a: _Ring, output: Tensor, softmax_lse: Tensor) -> None:
    out, lse = _ring_rule(a)
    _check_like("output", output, out)
    _check_like("softmax_lse", softmax_lse, lse)


@composite(rule=_ring_out_rule, limits=_RING_LIMITS)
def ring_mla_out(a: _Ring, output: Tensor, softmax_lse: Tensor) -> None:
    out, lse = a.results()
    output.copy_(out)
    softmax_lse.copy_(lse)
