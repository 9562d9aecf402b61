"""Attention for serving, over plain or paged keys. inference.py offers it as several calls."""

import torch
from torch import Tensor

from foothill.composite import rules
from foothill.composite.attention import (
    inference_rules,
    kernel,
    layouts,
    merging,
    paging,
    sequences,
)
from foothill.composite.attention.inference_rules import Inference, sequence_lengths
from foothill.composite.attention.int8_caches import Scales
from foothill.composite.attention.layouts import as_bnsd
from foothill.composite.declaration import composite
from foothill.composite.rules import TensorMeta


def _full_mask(a: Inference, queries: list[int], keys: list[int]) -> Tensor | None:
    """atten_mask as (sequences, 1, queries, keys), unless it is absent or compressed."""
    mask = a.atten_mask
    if mask is None:
        return None
    if a.has_compressed_mask:
        layouts.check_compressed(mask, a.sparse_mode)
        return None
    mask = mask.flatten(1)[:, None, None] if a.is_decoding else mask[(None,) * (4 - mask.ndim)]
    layouts.check_covers(mask, max(queries, default=0), max(keys, default=0))
    return mask.bool().expand(len(queries), -1, -1, -1)


def _parts(a: Inference, queries: list[int], keys: list[int]) -> list[kernel.Part]:
    """Where each sequence lies in tensors that are viewed as BNSD."""

    def rows(lengths: list[int], is_packed: bool) -> list[slice]:
        return layouts.runs(lengths) if is_packed else [slice(0, n) for n in lengths]

    return [
        kernel.Part(
            0 if a.is_packed else sequence,
            query_rows,
            key_rows,
            layouts.window(a.mode, a.pre_tokens, a.next_tokens, queries[sequence], keys[sequence]),
        )
        for sequence, (query_rows, key_rows) in enumerate(
            zip(
                rows(queries, a.is_packed),
                rows(keys, a.is_packed and a.block_table is None),
                strict=True,
            )
        )
    ]


def _operands(a: Inference, scales: Scales, result: Tensor) -> dict[str, Tensor]:
    """Views as BNSD, under the kernel's names."""
    by_query = {"query": a.query, "query_rope": a.query_rope}
    by_key = {"key": a.key, "value": a.value, "key_rope": a.key_rope}
    views = {
        name: as_bnsd(x, a.layout, a.num_heads) for name, x in by_query.items() if x is not None
    }
    views |= {name: a.by_key_head(x) for name, x in by_key.items() if x is not None}
    views["query"] = scales.fold_into(a, views["query"])
    views["out"] = as_bnsd(result, a.out_layout, a.num_heads)
    return views


def _attend(a: Inference, operands: dict[str, Tensor], queries: list[int], keys: list[int]) -> None:
    hidden, parts, pages = _full_mask(a, queries, keys), _parts(a, queries, keys), None
    if a.block_table is not None:
        cache, spans = operands["key"].transpose(1, 2), [part.span() for part in parts]
        pages = paging.Pages(a.block_table, cache, spans, "actual_seq_lengths_kv")
    bias = None if a.pse_shift is None else a.pse_shift.expand(len(parts), -1, -1, -1)
    sequences.attend(operands, parts, a.scale, pages, hidden, bias)


def _log_sum_exp(a: Inference, maximum: Tensor, total: Tensor, queries: list[int]) -> Tensor:
    lse = maximum + total.log()
    if a.is_packed:
        return lse[0].transpose(0, 1)
    for sequence, count in enumerate(queries):
        if count < lse.shape[2]:
            lse[sequence, :, count:] = 0
    return lse


def rule(a: Inference, scales: Scales) -> tuple[TensorMeta, TensorMeta]:
    rules.dtype("query", a.query, *rules.FLOATS, torch.int8)
    results = inference_rules.check(a)
    scales.check(a)
    return results


def compute(a: Inference, scales: Scales) -> tuple[Tensor, Tensor]:
    queries, keys = sequence_lengths(a)
    expected, _ = inference_rules.check(a)
    # An output that is corrected afterwards stays in float32, so that it is rounded only once.
    is_corrected = a.key.dtype == torch.int8 or a.learnable_sink is not None
    out = a.query.new_zeros(expected.shape, dtype=torch.float32 if is_corrected else expected.dtype)
    operands, lse = _operands(a, scales, out), out.new_zeros(0, dtype=torch.float32)
    if not (is_corrected or a.softmax_lse_flag):
        _attend(a, operands, queries, keys)
        return out, lse
    maximum, total = lse.new_zeros(2, *operands["out"].shape[:3], 1)
    operands |= {"maximum": maximum, "total": total}
    _attend(a, operands, queries, keys)
    scales.finish(a, operands)
    if a.learnable_sink is not None:
        merging.add_sink(operands["out"], maximum, total, a.learnable_sink.float()[:, None, None])
    return out, _log_sum_exp(a, maximum, total, queries) if a.softmax_lse_flag else lse


both_results = composite(rule=rule)(compute)


def _first_result_rule(a: Inference, scales: Scales) -> TensorMeta:
    rules.floats(query=a.query, key=a.key)
    return rule(a, scales)[0]


@composite(rule=_first_result_rule)
def first_result(a: Inference, scales: Scales) -> Tensor:
    return compute(a, scales)[0]


def _out_rule(a: Inference, scales: Scales, attention_out: Tensor, softmax_lse: Tensor) -> None:
    out, lse = rule(a, scales)
    rules.dtype("attention_out", attention_out, out.dtype)
    rules.shape("attention_out", attention_out, out.shape)
    if a.softmax_lse_flag:
        rules.dtype("softmax_lse", softmax_lse, lse.dtype)
        rules.shape("softmax_lse", softmax_lse, lse.shape)


@composite(rule=_out_rule)
def in_place(a: Inference, scales: Scales, attention_out: Tensor, softmax_lse: Tensor) -> None:
    out, lse = compute(a, scales)
    attention_out.copy_(out)
    if a.softmax_lse_flag:
        softmax_lse.copy_(lse)


def _workspace_rule(a: Inference, scales: Scales) -> TensorMeta:
    rule(a, scales)
    return TensorMeta((1,), torch.uint8)


@composite(rule=_workspace_rule)
def workspace(query: Tensor) -> Tensor:
    return query.new_zeros(1)
