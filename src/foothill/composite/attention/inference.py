"""Attention for serving, over plain or paged keys."""

from collections.abc import Iterator

import torch
from torch import Tensor

from foothill.composite import rules
from foothill.composite.attention import layouts, paging
from foothill.composite.attention.inference_limits import LIMITS
from foothill.composite.attention.inference_rules import Inference, rule, sequence_lengths
from foothill.composite.attention.layouts import (
    as_bnsd,
)
from foothill.composite.attention.tiles import Scoring, attend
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


def _places(a: Inference, lengths: list[int]) -> list[tuple[slice, slice, slice]]:
    """Where each sequence lies in a tensor that is viewed as BNSD."""
    if a.is_packed:
        return [(slice(None), slice(None), rows) for rows in layouts.runs(lengths)]
    return [(slice(b, b + 1), slice(None), slice(0, n)) for b, n in enumerate(lengths)]


def _keys_and_values(
    a: Inference, lengths: list[int], spans: list[slice]
) -> Iterator[list[Tensor]]:
    """Each sequence's span of the keys, of the values and, if it is given, of key_rope."""
    tensors = [
        a.by_key_head(tensor) for tensor in (a.key, a.value, a.key_rope) if tensor is not None
    ]
    if a.block_table is None:
        for place, span in zip(_places(a, lengths), spans, strict=True):
            yield [tensor[place][:, :, span] for tensor in tensors]
        return
    caches = [tensor.transpose(1, 2) for tensor in tensors]
    pages = paging.Pages(a.block_table, caches[0], spans, "actual_seq_lengths_kv")
    for sequence in range(len(spans)):
        yield [pages.read(cache, sequence) for cache in caches]


@composite(rule=rule, limits=LIMITS)
def fused_infer_attention_score(a: Inference) -> tuple[Tensor, Tensor]:
    """out = softmax(mask(scale * query @ key.T)) @ value.

    The overload `.out` takes `out=[attention_out, softmax_lse]`, and a `workspace`.

    Args:
        query: floats in `input_layout`: BSH, BSND, BNSD or TND.
        key, value: in the same layout, with `num_key_value_heads` heads; 0 means `num_heads`.
            With a block_table they are caches: (blocks, block_size, heads * D); or the NZ view
            (blocks, heads, D / c, block_size, c), where c elements fill 32 bytes; or, for BNSD and
            TND, (blocks, heads, block_size, D).
        block_table: integers, (B, blocks of a sequence). Unneeded entries may hold anything.
        actual_seq_lengths: each sequence's queries. Cumulative in TND. Elsewhere one entry may
            serve for all, and queries beyond a length give zeros. If Sq is 1, it has no effect.
        actual_seq_lengths_kv: likewise for keys, but cumulative only in TND with no block_table.
        atten_mask: True or non-zero hides a key. In sparse modes 0 and 1 it is (Sq, Skv),
            (1, Sq, Skv) or (B or 1, 1, Sq, Skv), or (B, Skv) if Sq is 1, and may be larger than
            the lengths. In modes 2 to 4 it is the compressed mask. Without it, all is visible.
        sparse_mode: if Sq is 1 outside TND, it has an effect only with ropes.
        inner_precise: 0 to 3. A device chooses its precision by it; here that is always float32.
        scale: 1 by default, and not 1 / sqrt(D).
        query_rope, key_rope: laid out as query and key. Their product adds to query @ key.T.

    Returns:
        out: in query's layout and type, with value's width.
        softmax_lse: float32, (T, N, 1) in TND and (B, N, Sq, 1) elsewhere. It is empty without
            `softmax_lse_flag`.

    Readings:
        A query that sees nothing gives zeros, and a log-sum-exp of -inf.
        Sources differ on softmax_lse's shape without the flag: (0,) or (1,).
        If Sq is 1 outside TND and there are no ropes, the compressed mask hides nothing.
        With ropes, mode 4 keeps to its window even if Sq is 1. The sources say that the mode then
            holds, but also that pre_tokens is ignored.
        One source forbids softmax_lse with ropes and a D of 512, but callers ask for it.
    """
    queries, keys = sequence_lengths(a)
    hidden = _full_mask(a, queries, keys)
    counts = list(zip(queries, keys, strict=True))
    windows = [layouts.window(a.mode, a.pre_tokens, a.next_tokens, *n) for n in counts]
    spans = [window.keys(slice(0, m), n) for window, (m, n) in zip(windows, counts, strict=True)]

    result, lse = (a.query.new_zeros(meta.shape, dtype=meta.dtype) for meta in rule(a))
    q, out = (as_bnsd(tensor, a.input_layout, a.num_heads) for tensor in (a.query, result))
    if a.query_rope is not None:
        q = torch.cat([q, as_bnsd(a.query_rope, a.input_layout, a.num_heads)], -1)
    parts = zip(_places(a, queries), windows, spans, _keys_and_values(a, keys, spans), strict=True)
    for sequence, (place, window, span, (k, v, *k_rope)) in enumerate(parts):
        k = torch.cat([k, *k_rope], -1) if k_rope else k
        mask = None if hidden is None else hidden[sequence, None, :, : queries[sequence], span]
        scoring = Scoring(a.scale, window.without_first(span.start), mask)
        maximum, total = attend(q[place], k, v, scoring, out[place])
        if a.softmax_lse_flag:
            (as_bnsd(lse, "TND", a.num_heads) if a.is_packed else lse)[place] = (
                maximum + total.log()
            )
    return result, lse


def _out_rule(a: Inference, attention_out: Tensor, softmax_lse: Tensor) -> None:
    out, lse = rule(a)
    rules.dtype("attention_out", attention_out, out.dtype)
    rules.shape("attention_out", attention_out, out.shape)
    if a.softmax_lse_flag:
        rules.dtype("softmax_lse", softmax_lse, lse.dtype)
        rules.shape("softmax_lse", softmax_lse, lse.shape)


@composite(rule=_out_rule, limits=LIMITS)
def fused_infer_attention_score_out(
    a: Inference, attention_out: Tensor, softmax_lse: Tensor
) -> None:
    """Without softmax_lse_flag, softmax_lse may be any tensor, and is left alone."""
    out, lse = fused_infer_attention_score.formula(a._asdict())
    attention_out.copy_(out)
    if a.softmax_lse_flag:
        softmax_lse.copy_(lse)


def _workspace_rule(a: Inference) -> TensorMeta:
    rule(a)
    return TensorMeta((1,), torch.uint8)


@composite(rule=_workspace_rule, limits=LIMITS)
def fused_infer_attention_score_get_max_workspace(query: Tensor) -> Tensor:
    """Checks npu_fused_infer_attention_score's arguments, and returns one byte as a workspace."""
    return query.new_zeros(1)
