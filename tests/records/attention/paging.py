"""Paged caches for samples."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from records.record import (
    normal,
    shuffled,
)


def paged(lengths: Sequence[int], block_size: int, *widths: int, heads: int = 2) -> list[Tensor]:
    """A block table, and caches. All that no sequence uses is NaN or out of range."""
    most = -(-max(lengths) // block_size) + 1
    table = shuffled(len(lengths) * most).view(len(lengths), most)
    caches = [
        torch.full((table.numel(), block_size, heads, n), math.nan).bfloat16() for n in widths
    ]
    for blocks, length in zip(table, lengths, strict=True):
        places = torch.arange(length)
        for cache in caches:
            cache[blocks[places // block_size], places % block_size] = normal(
                length, *cache.shape[2:]
            )
        blocks[-(-length // block_size) :] = 2**30
    return [table, *caches]


def as_nz(cache: Tensor) -> Tensor:
    """From (blocks, block_size, heads, D)."""
    return (
        cache.reshape(*cache.shape[:3], -1, 32 // cache.element_size())
        .permute(0, 2, 3, 1, 4)
        .contiguous()
    )
