"""Attention over a paged cache, as the ATB library offers it. Its limits are not published."""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import kernels, rules
from foothill.composite.attention import kernel, layouts, paging, sequences
from foothill.composite.declaration import composite
from foothill.composite.rules import TensorMeta
from foothill.core.errors import AclError


class _Paged(NamedTuple):
    query: Tensor
    key_cache: Tensor
    value_cache: Tensor
    num_kv_heads: int
    num_heads: int
    scale_value: float
    block_table: Tensor
    context_lens: Tensor
    out: Tensor

    def check(self) -> None:
        rules.floats(query=self.query)
        for name in ("key_cache", "value_cache", "out"):
            rules.dtype(name, getattr(self, name), self.query.dtype)
        layouts.check_heads("num_heads", self.num_heads, self.num_kv_heads)
        rules.shape("key_cache", self.key_cache, (None, None, self.num_kv_heads, None))
        rules.shape("value_cache", self.value_cache, (*self.key_cache.shape[:3], None))
        rules.rank("query", self.query, 2)
        tokens, heads = self.query.shape[0], self.num_heads
        for name, cache in {"query": self.key_cache, "out": self.value_cache}.items():
            rules.between("the least size of a cache's block", min(cache.shape[1:]), 1)
            width = cache.shape[-1]
            rules.shape(name, getattr(self, name), (tokens, heads, width), (tokens, heads * width))
        rules.dtype("context_lens", self.context_lens, *rules.INDICES)
        rules.shape("context_lens", self.context_lens, (None,))
        paging.check_table(self.block_table, self.context_lens.shape[0])

    def run(self, query_counts: list[int]) -> None:
        """Each sequence's queries are its last tokens, and see the keys up to their own."""
        key_counts = rules.counts("context_lens", self.context_lens.tolist(), cumulative=False)
        spans = [slice(0, count) for count in key_counts]
        pages = paging.Pages(self.block_table, self.key_cache, spans, "context_lens")
        windows = [layouts.window(3, 0, 0, *n) for n in zip(query_counts, key_counts, strict=True)]
        parts = [
            kernel.Part(0, *fields)
            for fields in zip(layouts.runs(query_counts), spans, windows, strict=True)
        ]
        inputs = self.query, self.key_cache, self.value_cache, self.block_table
        is_direct = kernels.serve(*inputs, self.out) and not kernels.may_overlap(self.out, inputs)
        result = self.out if is_direct else self.out.new_zeros(self.out.shape)
        q, out = (
            layouts.as_bnsd(tensor[None], "BSH" if tensor.ndim == 2 else "BSND", self.num_heads)
            for tensor in (self.query, result)
        )
        k, v = self.key_cache.transpose(1, 2), self.value_cache.transpose(1, 2)
        operands = {"query": q, "key": k, "value": v, "out": out}
        sequences.attend(operands, parts, self.scale_value, pages)
        if not is_direct:
            self.out.copy_(result)


def _decode_rule(a: _Paged) -> None:
    a.check()
    rules.shape("context_lens", a.context_lens, a.query.shape[:1])


@composite(rule=_decode_rule)
def paged_attention(a: _Paged) -> None:
    """One step of decoding: each sequence's one query sees all of its keys. It returns None.

    Args:
        query: floats, (B, num_heads, D).
        key_cache, value_cache: (blocks, block_size, num_kv_heads, D or Dv), in query's type.
        num_kv_heads, num_heads: in this order.
        block_table: integers, (B, blocks of a sequence). Unneeded entries may hold anything.
        context_lens: integers on the CPU, (B,): each sequence's keys, the query's own included.
        out: (B, num_heads, Dv), in query's type. It is written.

    Outside check:
        Tested, with real callers' code.
    """
    a.run([1] * len(a.query))


def _workspace_rule(a: _Paged) -> TensorMeta:
    _decode_rule(a)
    return TensorMeta((1,), torch.uint8)


@composite(rule=_workspace_rule)
def paged_attention_get_workspace(query: Tensor) -> Tensor:
    """Checks the arguments of _npu_paged_attention, and returns one byte for its `workspace`.

    Outside check:
        Tested, with real callers' code.
    """
    return query.new_zeros(1)


class _Latent(NamedTuple):
    query: Tensor
    key_cache: Tensor
    num_kv_heads: int
    num_heads: int
    scale_value: float
    block_table: Tensor
    context_lens: Tensor
    out: Tensor

    def with_values(self, width: int) -> _Paged:
        return _Paged(value_cache=self.key_cache[..., :width], **self._asdict())


def _latent_rule(a: _Latent, mla_vheadsize: int) -> None:
    rules.shape("key_cache", a.key_cache, [None] * 4)
    rules.between("mla_vheadsize", mla_vheadsize, 1, a.key_cache.shape[3])
    _decode_rule(a.with_values(mla_vheadsize))


@composite(rule=_latent_rule)
def paged_attention_mla(a: _Latent, mla_vheadsize: int) -> None:
    """_npu_paged_attention, whose value_cache is key_cache[..., :mla_vheadsize].

    Outside check:
        Unchecked.
    """
    a.with_values(mla_vheadsize).run([1] * len(a.query))


def _prefill_rule(a: _Paged, mask: Tensor, seq_len: Tensor) -> None:
    a.check()
    rules.shape("mask", mask, (128, 128))
    rules.dtype("seq_len", seq_len, *rules.INDICES)
    rules.shape("seq_len", seq_len, a.context_lens.shape)


@composite(rule=_prefill_rule)
def flash_attention_qlens(a: _Paged, seq_len: Tensor) -> None:
    """Causal attention of each sequence's newest tokens over its cached keys. It returns None.

    Args:
        query, out: (T, num_heads, D) or (T, num_heads * D). `out` is written, and has Dv for D.
        mask: (128, 128). It only marks the call as causal, and its values are not read.
        seq_len: integers on the CPU, (B,): each sequence's new tokens. They sum to T.
        context_lens: integers on the CPU, (B,): each sequence's keys, the new ones included.
        the others: as for _npu_paged_attention.

    Outside check:
        Tested, with real callers' code.
    """
    query_counts = rules.counts("seq_len", seq_len.tolist(), cumulative=False)
    rules.total("seq_len", query_counts, len(a.query), "query")
    for new, total in zip(query_counts, a.context_lens.tolist(), strict=True):
        if new > total:
            raise AclError(f"context_lens holds {total}, which is less than seq_len's {new}")
    a.run(query_counts)
