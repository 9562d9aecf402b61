"""What the references of attention share. A sequence is (heads, positions, width)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from records.references.values import Array, wide

NO_WINDOW = 2**31 - 1


def split(x: Array, layout: str, heads: int, ends: Sequence[int] | None = None) -> list[Array]:
    """Views, which may be written."""
    if layout == "NTD":
        return split(x.swapaxes(0, 1), "TND", heads, ends)
    if layout == "TND":
        return [sequence.swapaxes(0, 1) for sequence in np.split(x, list(ends or ()))[:-1]]
    batch = list(x.swapaxes(0, 1) if layout == "SBH" else x)
    if layout == "BNSD":
        return batch
    width = int(np.prod(x.shape[2:])) // heads
    return [sequence.reshape(len(sequence), heads, width).swapaxes(0, 1) for sequence in batch]


def zero_output(query: Array, layout: str, heads: int, width: int) -> Array:
    return np.zeros((*query.shape[:-1], heads * width if "H" in layout else width))


def hidden_keys(mask: Array | None, mode: int, before: int, after: int, m: int, n: int) -> Array:
    i, j = np.indices((m, n))
    if mask is None:
        return np.zeros((m, n), bool)
    if mode < 2:
        return np.asarray(mask[..., :m, :n] != 0)
    distance = j - i - (0 if mode == 2 else n - m)
    return np.asarray((distance < -before) | (distance > after) if mode == 4 else distance > 0)


def for_each_query_head(x: Array, heads: int) -> Array:
    return x[np.arange(heads) // (heads // len(x))]


def masked_scores(q: Array, k: Array, scale: float, hidden: Array, bias: Any = 0) -> Array:
    return np.where(
        hidden, -np.inf, scale * (q @ for_each_query_head(k, len(q)).swapaxes(1, 2) + bias)
    )


def attend(scores: Array, v: Array, sink: Array | None = None) -> tuple[Array, Array, Array]:
    """The output, each row's largest score, and its sum."""
    extra = np.broadcast_to(wide(sink, -np.inf).reshape(-1, 1, 1), (*scores.shape[:2], 1))
    scores = np.concatenate([scores, extra], 2)
    largest = np.nan_to_num(scores.max(2, keepdims=True), neginf=0)
    powers = np.exp(scores - largest)
    total = powers.sum(2, keepdims=True)
    weights = powers[..., :-1] / np.where(total == 0, 1, total)
    # Values that nobody sees may hold anything.
    is_seen = np.expand_dims(np.isfinite(scores[..., :-1]).any(1), -1)
    return weights @ np.where(is_seen, for_each_query_head(v, len(scores)), 0), largest, total


def from_cache(cache: Array, blocks: Array, length: int) -> Array:
    """`cache` is (blocks, block_size, heads, width). Blocks that do not exist read as NaN."""
    block, place = np.divmod(np.arange(length), cache.shape[1])
    exists = (blocks[block] >= 0) & (blocks[block] < len(cache))
    tokens = wide(cache[blocks[block] * exists, place])
    return np.where(exists[:, None, None], tokens, np.nan).swapaxes(0, 1)


def log_sum_exp(largest: Array, total: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(largest + np.log(total))
