"""Copies whole sequences out of a paged cache."""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import rules
from foothill.composite.attention import paging
from foothill.composite.declaration import composite
from foothill.core.errors import AclError


class _Gather(NamedTuple):
    key_cache: Tensor
    value_cache: Tensor
    block_tables: Tensor
    seq_lens: Tensor
    key: Tensor
    value: Tensor
    seq_offset: Tensor | None
    is_seq_lens_cumsum: bool

    def pairs(self) -> list[tuple[str, Tensor, Tensor]]:
        return [("key", self.key, self.key_cache), ("value", self.value, self.value_cache)]

    def places(self, block_size: int) -> tuple[Tensor, Tensor]:
        """The block of each token that is copied, and its place there."""
        lengths = self.seq_lens.tolist()
        if self.is_seq_lens_cumsum and (first := lengths.pop(0)):
            raise AclError(f"seq_lens begins with {first}; with is_seq_lens_cumsum, that must be 0")
        lengths = rules.counts("seq_lens", lengths, cumulative=self.is_seq_lens_cumsum)
        offsets = [0] * len(lengths) if self.seq_offset is None else self.seq_offset.tolist()
        rules.counts("seq_offset", offsets, cumulative=False)
        room, left = self.block_tables.shape[1] * block_size, len(self.key)
        tokens = [self.block_tables.new_zeros(0, dtype=torch.int64)]
        for sequence, (length, offset) in enumerate(zip(lengths, offsets, strict=True)):
            if not (count := min(length, left)):
                continue
            start, left = offset - offset % block_size, left - count
            if start + count > room:
                raise AclError(
                    f"seq_lens and seq_offset reach token {start + count} of a sequence, but "
                    f"block_tables has room for {room}"
                )
            tokens.append(torch.arange(count, device=self.key.device) + sequence * room + start)
        in_tables = torch.cat(tokens)
        return self.block_tables.flatten()[in_tables // block_size], in_tables % block_size


def _cache_shape(a: _Gather, tokens: Tensor, *, is_nz: bool) -> rules.Pattern:
    blocks, block_size = a.key_cache.shape[0], a.key_cache.shape[2 if is_nz else 1]
    if not is_nz:
        return blocks, block_size, *tokens.shape[1:]
    width, piece = tokens.shape[1:].numel(), paging.piece_length(tokens)
    return blocks, -1 if width % piece else width // piece, block_size, piece


def _rule(a: _Gather) -> None:
    for name in ("block_tables", "seq_lens", "seq_offset"):
        rules.dtype(name, getattr(a, name), *rules.INDICES)
    rules.shape("block_tables", a.block_tables, (None, None))
    sequences = a.block_tables.shape[0]
    rules.shape("seq_lens", a.seq_lens, (sequences + int(a.is_seq_lens_cumsum),))
    rules.shape("seq_offset", a.seq_offset, (sequences,))
    rules.shape("key_cache", a.key_cache, [None] * 4)
    rules.between("the least size of key_cache", min(a.key_cache.shape), 1)
    rules.rank("key", a.key, 2)
    for name, tokens, cache in a.pairs():
        rules.dtype(name, tokens, cache.dtype)
        rules.shape(name, tokens, (a.key.shape[0], None, None), (a.key.shape[0], None))
        # A traced tensor has no format, so the formula checks which of these it must be.
        shapes = [_cache_shape(a, tokens, is_nz=is_nz) for is_nz in (False, True)]
        rules.shape(f"{name}_cache", cache, *[shape for shape in shapes if -1 not in shape])


def _gather(a: _Gather, *, is_nz: bool) -> None:
    caches = []
    for name, tokens, cache in a.pairs():
        described = f"{name}_cache, {'in' if is_nz else 'outside'} the format FRACTAL_NZ,"
        rules.shape(described, cache, _cache_shape(a, tokens, is_nz=is_nz))
        caches.append(cache.transpose(1, 2) if is_nz else cache)
    blocks, places = a.places(block_size=caches[0].shape[1])
    is_missing = (blocks < 0) | (blocks >= len(a.key_cache))
    found = [cache[blocks.masked_fill(is_missing, 0), places] for cache in caches]
    for rows, tokens in zip(found, (a.key, a.value), strict=True):
        rows[is_missing] = rows.new_zeros(())
        tokens[: len(rows)] = rows.reshape(len(rows), *tokens.shape[1:])


@composite(rule=_rule)
def gather_pa_kv_cache(a: _Gather) -> None:
    """Copies each sequence's keys and values from the caches, one after another.

    It stops when `key` and `value` are full, leaves any other rows alone, and returns None.

    Args:
        key_cache, value_cache: (blocks, block_size, N, Dk or Dv). If their format is
            FRACTAL_NZ, they are as in npu_scatter_pa_kv_cache's 'PA_NZ', with 4 dimensions.
        block_tables: integers, (B, blocks of a sequence). A block that does not exist gives
            zeros.
        seq_lens: integers, (B,): each sequence's tokens. With is_seq_lens_cumsum it is
            (B + 1,), and cumulative from 0.
        key, value: (T, N, Dk or Dv), each in its cache's type. From FRACTAL_NZ they may be
            (T, N * Dk or N * Dv). They are written.
        seq_offset: integers, (B,). A sequence starts at entry seq_offset // block_size of its
            table, so the remainder is dropped.

    Outside check:
        Unchecked.
    """
    _gather(a, is_nz=False)


@composite(rule=_rule)
def gather_nz_kv_cache(a: _Gather) -> None:
    """The same call, for caches in the format FRACTAL_NZ. Only the door knows a tensor's format."""
    _gather(a, is_nz=True)
