"""Attention for serving, over plain or paged keys."""

import torch
from torch import Tensor

from foothill.composite import kernels, rules
from foothill.composite.attention import kernel, layouts, paging
from foothill.composite.attention.inference_limits import LIMITS
from foothill.composite.attention.inference_rules import Inference, rule, sequence_lengths
from foothill.composite.attention.layouts import as_bnsd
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


def _operands(a: Inference, result: Tensor, lse: Tensor) -> dict[str, Tensor]:
    """Views as BNSD, under the kernel's names."""
    by_query = {"query": a.query, "query_rope": a.query_rope, "out": result}
    by_key = {"key": a.key, "value": a.value, "key_rope": a.key_rope}
    views = {
        n: as_bnsd(x, a.input_layout, a.num_heads) for n, x in by_query.items() if x is not None
    }
    views |= {name: a.by_key_head(x) for name, x in by_key.items() if x is not None}
    if a.softmax_lse_flag:
        views["maximum"] = as_bnsd(lse, "TND", a.num_heads) if a.is_packed else lse
        views["total"] = torch.ones_like(views["maximum"])
    return views


def _attend_in_tiles(
    operands: dict[str, Tensor],
    parts: list[kernel.Part],
    spans: list[slice],
    pages: paging.Pages | None,
    scale: float,
    hidden: Tensor | None,
) -> None:
    """Does what the kernel would. Of each sequence's keys, it reads only the span."""
    if pages:
        pages.check_blocks()
    for sequence, ((batch, queries, keys, window), span) in enumerate(
        zip(parts, spans, strict=True)
    ):
        views = {}
        for name, tensor in operands.items():
            if not name.startswith(("key", "value")):
                views[name] = tensor[batch, None, :, queries]
            elif pages:
                views[name] = pages.read(tensor.transpose(1, 2), sequence)
            else:
                views[name] = tensor[batch, None, :, keys][:, :, span]
        q, k = (
            torch.cat([views[name], views[f"{name}_rope"]], -1)
            if "key_rope" in views
            else views[name]
            for name in ("query", "key")
        )
        mask = None if hidden is None else hidden[sequence, None, :, : q.shape[2], span]
        scoring = Scoring(scale, window.without_first(span.start), mask)
        statistics = attend(q, k, views["value"], scoring, views["out"])
        if "total" in views:
            views["maximum"].copy_(statistics.maximum)
            views["total"].copy_(statistics.total)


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
    parts = _parts(a, queries, keys)
    spans = [
        part.window.keys(slice(0, m), n) for part, m, n in zip(parts, queries, keys, strict=True)
    ]
    result, lse = (a.query.new_zeros(meta.shape, dtype=meta.dtype) for meta in rule(a))
    operands, pages = _operands(a, result, lse), None
    if a.block_table is not None:
        cache = operands["key"].transpose(1, 2)
        pages = paging.Pages(a.block_table, cache, spans, "actual_seq_lengths_kv")
    if hidden is None and kernels.serve(a.block_table, *operands.values()):
        kernel.run(operands, parts, a.scale, pages)
    else:
        _attend_in_tiles(operands, parts, spans, pages, a.scale, hidden)
    if a.softmax_lse_flag:
        operands["maximum"].add_(operands["total"].log())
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
