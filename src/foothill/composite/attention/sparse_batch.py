"""The layouts and lengths that npu_lightning_indexer and npu_sparse_flash_attention share."""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import limits, rules
from foothill.composite.attention import kernel, layouts, paging
from foothill.composite.limits import ArgumentLimit
from foothill.core.errors import require

PAGED = "PA_BSND"


class Batch(NamedTuple):
    """`suffix` ends the names of the keys' layout and lengths, which differ between the calls."""

    query: Tensor
    key: Tensor
    block_table: Tensor | None
    layout_query: str
    query_lengths: Tensor | None
    layout_key: str
    key_lengths: Tensor | None
    sparse_mode: int
    suffix: str

    @property
    def key_lengths_name(self) -> str:
        return f"actual_seq_lengths_{self.suffix}"

    def check(self) -> None:
        rules.choice("layout_query", self.layout_query, ("BSND", "TND"))
        rules.choice(f"layout_{self.suffix}", self.layout_key, (self.layout_query, PAGED))
        rules.choice("sparse_mode", self.sparse_mode, (0, 3))
        rules.floats(query=self.query, key=self.key)
        q = layouts.sizes("query", self.query, self.layout_query, 0)
        leading = {"BSND": (q.batch, None), "TND": (None,), PAGED: (None, None)}[self.layout_key]
        rules.shape("key", self.key, (*leading, 1, q.width))
        count = q.batch
        if self.layout_query == "TND":
            require(actual_seq_lengths_query=self.query_lengths)
            count = 0 if self.query_lengths is None else self.query_lengths.numel()
        if self.layout_key != "BSND":
            require(**{self.key_lengths_name: self.key_lengths})
        for name, lengths in [
            ("actual_seq_lengths_query", self.query_lengths),
            (self.key_lengths_name, self.key_lengths),
        ]:
            rules.dtype(name, lengths, *rules.INDICES)
            rules.shape(name, lengths, (count,))
        if self.layout_key != PAGED:
            rules.absent(f"outside layout {PAGED}", block_table=self.block_table)
            return
        require(block_table=self.block_table)
        rules.between("the size of key's blocks", self.key.shape[1], 1)
        paging.check_table(self.block_table, count)

    def parts(self) -> list[kernel.Part]:
        """Each sequence. Its queries are counted through the whole batch, whatever the layout.

        Its batch is that of its keys, in `as_blocks`.
        """
        name = "actual_seq_lengths_query"
        queries = _rows(name, self.query_lengths, "query", self.query, self.layout_query)
        if self.layout_query == "BSND":
            room = self.query.shape[1]
            queries = [slice(b * room, b * room + rows.stop) for b, rows in enumerate(queries)]
        keys = _rows(self.key_lengths_name, self.key_lengths, "key", self.key, self.layout_key)
        return [
            kernel.Part(
                sequence if self.layout_key == "BSND" else 0,
                *rows,
                layouts.window(self.sparse_mode, 0, 0, *[r.stop - r.start for r in rows]),
            )
            for sequence, rows in enumerate(zip(queries, keys, strict=True))
        ]

    def pages(self, parts: list[kernel.Part]) -> paging.Pages | None:
        if self.block_table is None:
            return None
        spans = [part.span() for part in parts]
        return paging.Pages(self.block_table, self.key, spans, self.key_lengths_name)

    def as_blocks(self, by_key: Tensor) -> Tensor:
        """A view as (blocks or batch, positions, 1, width)."""
        return by_key[None] if self.layout_key == "TND" else by_key


def _rows(name: str, lengths: Tensor | None, of: str, tensor: Tensor, layout: str) -> list[slice]:
    if lengths is None:
        return [slice(0, tensor.shape[1])] * len(tensor)
    counts = rules.counts(name, lengths.tolist(), cumulative=layout == "TND")
    if layout == "TND":
        rules.total(name, counts, len(tensor), of, exact=False)
        return layouts.runs(counts)
    if layout == "BSND":
        rules.between(f"an entry of {name}", max(counts, default=0), 0, tensor.shape[1])
    return [slice(0, count) for count in counts]


def visible_counts(part: kernel.Part, device: torch.device) -> Tensor:
    """How many keys each of a sequence's queries sees. They are always its first keys."""
    queries = torch.arange(part.queries.stop - part.queries.start, device=device)
    return (queries + part.window.highest + 1).clamp_(0, part.keys.stop - part.keys.start)


def shared_limits(suffix: str) -> list[ArgumentLimit]:
    lengths = f"actual_seq_lengths_query actual_seq_lengths_{suffix}"
    return [
        limits.types("query", *rules.HALVES),
        limits.types(f"{lengths} block_table", torch.int32),
        limits.needs(
            "with a block_table, the size of key's blocks must be a multiple of 16 up to 1024",
            lambda key, block_table: block_table is None or key.shape[1] in range(16, 1025, 16),
        ),
    ]
