"""Attention in which each query sees only the keys that it lists.

To the kernel, each query is a sequence, and its list is a block table over blocks of one key.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import kernels, limits, rules
from foothill.composite.attention import kernel, merging, paging, sequences, sparse_batch
from foothill.composite.attention.tiles import Scoring, Window
from foothill.composite.declaration import composite
from foothill.composite.rules import TensorMeta, like
from foothill.core.errors import AclError, require

# So many listed keys are taken at a time: where they lie, or as copies.
_MOST_IN_PLACE, _MOST_COPIED = 2**19, 2**13
_POWERS_OF_TWO = (1, 2, 4, 8, 16, 32, 64, 128)


class _Sparse(NamedTuple):
    query: Tensor
    key: Tensor
    value: Tensor
    sparse_indices: Tensor
    scale_value: float
    block_table: Tensor | None
    actual_seq_lengths_query: Tensor | None
    actual_seq_lengths_kv: Tensor | None
    query_rope: Tensor | None
    key_rope: Tensor | None
    sparse_block_size: int
    layout_query: str
    layout_kv: str
    sparse_mode: int
    return_softmax_lse: bool
    sinks: Tensor | None

    def batch(self) -> sparse_batch.Batch:
        queries = self.layout_query, self.actual_seq_lengths_query
        keys = self.layout_kv, self.actual_seq_lengths_kv
        tensors = self.query, self.key, self.block_table
        return sparse_batch.Batch(*tensors, *queries, *keys, self.sparse_mode, "kv")


class _Chosen(NamedTuple):
    """Where some queries' keys lie, as (queries, keys). Those that a query sees come first."""

    rows: slice
    blocks: Tensor
    places: Tensor
    is_seen: Tensor


def _listed(entries: Tensor, visible: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The positions that the entries stand for, the visible ones first, and which those are."""
    is_listed = ((entries == -1).cumsum(1) == 0) & (visible > 0)
    if (least := int(entries.where(is_listed, 0).min())) < 0:
        raise AclError(f"sparse_indices holds {least}; it must be -1 or more")
    starts = entries.minimum(visible).where(is_listed, visible) * size
    positions = (starts[..., None] + torch.arange(size, device=entries.device)).flatten(1)
    is_hidden, order = (positions >= visible).sort(stable=True)
    return positions.gather(1, order).masked_fill_(is_hidden, 0), ~is_hidden


def _chosen_keys(a: _Sparse, most: int) -> Iterator[_Chosen]:
    batch, entries = a.batch(), a.sparse_indices.flatten(0, -2)
    parts = batch.parts()
    batch.pages(parts)  # which checks that the table has room
    visible, sequence, first_key = entries.new_zeros(3, len(entries), 1, dtype=torch.int64)
    for index, part in enumerate(parts):
        visible[part.queries, 0] = sparse_batch.visible_counts(part, entries.device)
        sequence[part.queries], first_key[part.queries] = index, part.keys.start
    if not (entries.numel() and (longest := int(visible.max()))):
        return
    size = min(a.sparse_block_size, longest)
    step = max(most // (entries.shape[1] * size), 1)
    for start in range(0, len(entries), step):
        rows = slice(start, start + step)
        positions, is_seen = _listed(entries[rows].long(), visible[rows], size)
        if a.block_table is not None:
            columns, places = positions // a.key.shape[1], positions % a.key.shape[1]
            blocks = a.block_table[sequence[rows], columns].long()
            rules.indices("block_table", blocks[is_seen], 0, len(a.key))
        else:
            blocks, places = sequence[rows] * (a.layout_kv == "BSND"), first_key[rows] + positions
        if is_seen.any():
            yield _Chosen(rows, blocks * is_seen, places * is_seen, is_seen)


def _has_even_slots(cache: Tensor) -> bool:
    """Whether its first two dimensions can be viewed as one."""
    return 1 in cache.shape[:2] or cache.stride(0) == cache.shape[1] * cache.stride(1)


def _attend_in_place(a: _Sparse, by_query: dict[str, Tensor], caches: dict[str, Tensor]) -> None:
    block_size = caches["key"].shape[1]
    slots = {name: cache.flatten(0, 1)[:, None] for name, cache in caches.items()}
    for rows, blocks, places, is_seen in _chosen_keys(a, _MOST_IN_PLACE):
        spans = [slice(0, count) for count in is_seen.sum(1).tolist()]
        parts = [kernel.Part(row, slice(0, 1), span, Window()) for row, span in enumerate(spans)]
        pages = paging.Pages(blocks * block_size + places, slots["key"], spans, "sparse_indices")
        operands = {name: tensor[rows] for name, tensor in by_query.items()} | slots
        kernel.run(operands, parts, a.scale_value, pages)


def _attend_to_copies(a: _Sparse, by_query: dict[str, Tensor], caches: dict[str, Tensor]) -> None:
    for rows, blocks, places, is_seen in _chosen_keys(a, _MOST_COPIED):
        operands = {name: tensor[rows] for name, tensor in by_query.items()}
        operands |= {name: cache[blocks, places].transpose(1, 2) for name, cache in caches.items()}
        scoring = Scoring(a.scale_value, Window(), hidden=~is_seen[:, None, None])
        sequences.attend_in_tiles(operands, scoring)


def _rule(a: _Sparse, attention_mode: int) -> tuple[TensorMeta, TensorMeta, TensorMeta]:
    rules.choice("attention_mode", attention_mode, (2,), unimplemented=(0, 1))
    a.batch().check()
    rules.floats(value=a.value, query_rope=a.query_rope, key_rope=a.key_rope)
    rules.shape("value", a.value, a.key.shape)
    if a.query_rope is not None and a.key_rope is not None:
        rules.shape("query_rope", a.query_rope, (*a.query.shape[:-1], None))
        rules.shape("key_rope", a.key_rope, (*a.key.shape[:-1], a.query_rope.shape[-1]))
    elif a.query_rope is not a.key_rope:
        require(query_rope=a.query_rope, key_rope=a.key_rope)
    *batch, length, heads, _ = a.query.shape
    rules.dtype("sparse_indices", a.sparse_indices, *rules.INDICES)
    rules.shape("sparse_indices", a.sparse_indices, (*batch, length, 1, None))
    rules.between("sparse_block_size", a.sparse_block_size, 1)
    rules.dtype("sinks", a.sinks, torch.float32)
    rules.shape("sinks", a.sinks, (heads,))
    shape = (*batch, 1, length, heads) if a.return_softmax_lse else (0,)
    return like(a.query), TensorMeta(shape, torch.float32), TensorMeta(shape, torch.float32)


def _widths_fit(query: Tensor, query_rope: Tensor | None) -> bool:
    return query.shape[-1] == 512 and query_rope is not None and query_rope.shape[-1] == 64


def _entry_size_fits(key: Tensor, block_table: Tensor | None, sparse_block_size: int) -> bool:
    divides = block_table is None or key.shape[1] % sparse_block_size == 0
    return divides and sparse_block_size in _POWERS_OF_TWO


@composite(
    rule=_rule,
    limits=[
        *sparse_batch.shared_limits("kv"),
        limits.one_type("query key value query_rope key_rope"),
        limits.types("sparse_indices", torch.int32),
        limits.needs("a head of query must be 512 wide, with a query_rope of 64", _widths_fit),
        limits.needs(
            "the number of query's heads must be a power of two up to 128",
            lambda query: query.shape[-2] in _POWERS_OF_TWO,
        ),
        limits.needs(
            "sparse_block_size must be a power of two up to 128 that divides a cache's block size",
            _entry_size_fits,
        ),
        limits.needs(
            "sparse_block_size must be 1", lambda sparse_block_size: sparse_block_size == 1
        ).on("950"),
        limits.only_on("950", "sinks", lambda sinks: sinks is not None),
    ],
)
def sparse_flash_attention(a: _Sparse) -> tuple[Tensor, Tensor, Tensor]:
    """MLA in which each query sees only the keys that it lists.

    Args:
        query, key, the lengths, the layouts, sparse_mode: as for npu_lightning_indexer. Mode 3
            hides later keys even if they are listed.
        value: floats, in key's shape.
        query_rope, key_rope: laid out as query and key. Their product adds to query @ key.T.
        sparse_indices: integers, in query's shape with (1, n) for (N, D). Entry b stands for the
            sparse_block_size keys from b * sparse_block_size, as far as the sequence has them.
            The first -1 ends a list.
        attention_mode: it must be 2, which is not the default.
        sinks: float32 (N,), a score for each head that joins the softmax and has no value.

    Returns:
        out: as query.
        softmax_max, softmax_sum: each row's largest score, and its sum of exp(score - largest).
            They are float32, (1, T, N) or (B, 1, S, N), and empty without return_softmax_lse.

    Readings:
        A query that sees nothing, or lies beyond a length, gives zeros.
        A key that is listed twice counts twice.
        The statistics are of the scaled scores, and count the sinks.

    Outside check:
        Golden.
    """
    out = a.query.new_zeros(a.query.shape, dtype=None if a.sinks is None else torch.float32)
    maximum, total = out.new_zeros(2, *out.shape[:-1], 1, dtype=torch.float32)
    rows = {"query": a.query, "query_rope": a.query_rope, "out": out}
    rows |= {"maximum": maximum, "total": total}
    by_query = {name: x.flatten(0, -3)[:, :, None] for name, x in rows.items() if x is not None}
    by_key = {"key": a.key, "value": a.value, "key_rope": a.key_rope}
    caches = {name: a.batch().as_blocks(x) for name, x in by_key.items() if x is not None}
    is_served = kernels.serve(*by_query.values(), *caches.values())
    if is_served and all(map(_has_even_slots, caches.values())):
        _attend_in_place(a, by_query, caches)
    else:
        _attend_to_copies(a, by_query, caches)
    if a.sinks is not None:
        merging.add_sink(out, maximum, total, a.sinks[:, None])
    if a.return_softmax_lse:
        return out, maximum, total
    return out, total.new_zeros(0), total.new_zeros(0)
