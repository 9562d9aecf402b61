"""Chooses the keys that each query of sparse attention will see."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import limits, rules
from foothill.composite.attention import sparse_batch
from foothill.composite.declaration import composite
from foothill.composite.rules import TensorMeta

# A tile is so many queries and keys. With 64 heads, its products take 4 MiB.
_TILE_QUERIES, _TILE_KEYS = 16, 1024


class _Indexer(NamedTuple):
    query: Tensor
    key: Tensor
    weights: Tensor
    actual_seq_lengths_query: Tensor | None
    actual_seq_lengths_key: Tensor | None
    block_table: Tensor | None
    layout_query: str
    layout_key: str
    sparse_count: int
    sparse_mode: int
    return_value: bool

    def batch(self) -> sparse_batch.Batch:
        queries = self.layout_query, self.actual_seq_lengths_query
        keys = self.layout_key, self.actual_seq_lengths_key
        tensors = self.query, self.key, self.block_table
        return sparse_batch.Batch(*tensors, *queries, *keys, self.sparse_mode, "key")


def _rule(a: _Indexer) -> tuple[TensorMeta, TensorMeta]:
    a.batch().check()
    rules.floats(weights=a.weights)
    rules.shape("weights", a.weights, a.query.shape[:-1])
    rules.between("sparse_count", a.sparse_count, 1, torch.iinfo(torch.int32).max)
    shape = *a.query.shape[:-2], 1, a.sparse_count
    return TensorMeta(shape, torch.int32), TensorMeta(
        shape if a.return_value else (0,), a.query.dtype
    )


def _best(
    query: Tensor, weights: Tensor, keys: Tensor, visible: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """The positions and scores of some queries' best keys, or of all if there are fewer."""
    query, weights, keys = query.float(), weights.float()[:, None], keys[: int(visible.max())]
    tiles = [weights @ (query @ some.T).relu_() for some in keys.split(_TILE_KEYS)]
    scores = torch.cat(tiles, 2)[:, 0]
    is_hidden = torch.arange(len(keys), device=keys.device) >= visible[:, None]
    # Hidden keys are the last ones, and a stable sort leaves them there.
    scores, positions = scores.masked_fill_(is_hidden, -math.inf).sort(descending=True, stable=True)
    return positions.masked_fill_(is_hidden, -1)[:, :count], scores[:, :count]


@composite(
    rule=_rule,
    limits=[
        *sparse_batch.shared_limits("key"),
        limits.one_type("query key"),
        limits.needs(
            "query must have at most 64 heads, each 128 wide",
            lambda query: query.shape[-2] <= 64 and query.shape[-1] == 128,
        ),
        limits.needs(
            "weights must have query's type, or be float32",
            lambda query, weights: weights.dtype in (query.dtype, torch.float32),
        ),
        limits.one_type("query weights").on("950"),
        limits.needs(
            "sparse_count must be at most 2048, or a multiple of 1024 up to 8192",
            lambda sparse_count: sparse_count <= 2048 or sparse_count in range(0, 8193, 1024),
        ),
    ],
)
def lightning_indexer(a: _Indexer) -> tuple[Tensor, Tensor]:
    """Each query's best keys, by score[i, j] = sum(weights[i, n] * relu(query[i, n] @ key[j])).

    Args:
        query: floats in `layout_query`: (B, S, N, D) for BSND, or (T, N, D) for TND.
        key: one head, in the same layout. If `layout_key` is PA_BSND, it is a cache of
            (blocks, block_size, 1, D), with a block_table.
        weights: floats, in query's shape without D.
        actual_seq_lengths_query, actual_seq_lengths_key: integer tensors on the device, (B,). Each
            is cumulative only if its side is TND, and may be None only if that is BSND.
        sparse_mode: 3 is causal, and aligned at the end, as in attention. With 0 all is visible.

    Returns:
        indices: int32, in query's shape with (1, sparse_count) for (N, D). They are positions
            within the sequence, the best first, padded with -1.
        scores: those keys' scores, in query's type. It is empty without return_value.

    Readings:
        One source lists hidden keys after the visible ones. Here they give -1.
        The score beside a -1 is -inf. Of equal scores, the earlier key comes first.
        In TND the lengths may leave rows over. Like all queries beyond a length, they give -1.

    Outside check:
        Golden.
    """
    batch = a.batch()
    parts = batch.parts()
    if pages := batch.pages(parts):
        pages.check_blocks()
    query, weights = a.query.flatten(0, -3), a.weights.flatten(0, -2)
    indices = query.new_full((len(query), a.sparse_count), -1, dtype=torch.int32)
    scores = query.new_full(indices.shape if a.return_value else (0,), -math.inf)
    for sequence, part in enumerate(parts):
        if pages:
            keys = pages.read(a.key, sequence)[0, 0].float()
        else:
            keys = batch.as_blocks(a.key)[part.batch, part.keys, 0].float()
        visible = sparse_batch.visible_counts(part, query.device)
        for first in range(0, len(visible), _TILE_QUERIES):
            counts, start = visible[first : first + _TILE_QUERIES], part.queries.start + first
            rows = slice(start, start + len(counts))
            positions, values = _best(query[rows], weights[rows], keys, counts, a.sparse_count)
            indices[rows, : positions.shape[1]] = positions
            if a.return_value:
                scores[rows, : values.shape[1]] = values
    return indices, scores
