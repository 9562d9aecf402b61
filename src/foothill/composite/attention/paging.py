"""Reads sequences from a paged cache, touching only the blocks that hold them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from foothill.composite import rules
from foothill.core.errors import AclError


def piece_length(cache: Tensor) -> int:
    """An NZ cache stores each token in pieces of 32 bytes. This is a piece's element count."""
    return 32 // cache.element_size()


def check_table(block_table: Tensor | None, sequences: int) -> None:
    rules.dtype("block_table", block_table, *rules.INDICES)
    rules.shape("block_table", block_table, (sequences, None))


class Pages:
    """Where some keys of each sequence lie. The rest of the table is padding, and is not read.

    Args:
        block_table: (sequences, blocks of a sequence).
        cache: one of the caches, as (blocks, block_size, heads, width). In an NZ cache, the
            width is two dimensions.
        spans: the keys that each sequence needs.
        lengths_name: the argument that the spans come from.
    """

    def __init__(
        self, block_table: Tensor, cache: Tensor, spans: Sequence[slice], lengths_name: str
    ) -> None:
        self.table, self._spans = block_table, spans
        self._block_count, self._block_size = cache.shape[:2]
        room = block_table.shape[1] * self._block_size
        if (longest := max((span.stop for span in spans), default=0)) > room:
            raise AclError(f"{lengths_name} holds {longest}, but block_table has room for {room}")

    def check_blocks(self) -> None:
        """This must pass before `read`."""
        if self._spans:
            needed = torch.cat([self._blocks(sequence) for sequence in range(len(self._spans))])
            rules.indices("block_table", needed, 0, self._block_count)

    def _blocks(self, sequence: int) -> Tensor:
        span, size = self._spans[sequence], self._block_size
        if span.start == span.stop:
            return self.table[sequence, :0]
        return self.table[sequence, span.start // size : -(-span.stop // size)]

    def read(self, cache: Tensor, sequence: int) -> Tensor:
        """One sequence's span, as (1, heads, keys, width)."""
        span, blocks = self._spans[sequence], self._blocks(sequence)
        # index_select is faster, but it would copy the whole of a strided cache first.
        tokens = cache.index_select(0, blocks) if cache.is_contiguous() else cache[blocks]
        tokens, first = tokens.flatten(3).flatten(0, 1), span.start % self._block_size
        return tokens[None, first : first + span.stop - span.start].transpose(1, 2)
