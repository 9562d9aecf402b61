"""The arithmetic of attention in PyTorch's operators, in float32, a tile of queries at a time.

    scores = scale * (q @ k.T + bias), or -inf where hidden
    out    = dropout(softmax(scores)) @ v

A tile reads only the keys that its window can reach, and its scores fit in the processor's cache.
So memory is linear in the sequence's length, and causal attention does half of the work.

Tensors here are (batch, heads, positions, width). Query head n uses key head n // group.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

_TILE_QUERIES = 128
_TILE_SCORES = 2**19


class Window(NamedTuple):
    """Query i sees key j if lowest <= j - i <= highest."""

    lowest: int = -(2**62)
    highest: int = 2**62

    def keys(self, queries: slice, key_count: int) -> slice:
        """The keys that any of these queries can see."""
        start = min(max(queries.start + self.lowest, 0), key_count)
        return slice(start, max(min(queries.stop + self.highest, key_count), start))

    def without_first(self, key_count: int) -> "Window":
        """The same window, once the first keys have been dropped."""
        return Window(self.lowest - key_count, self.highest - key_count)


class Dropout:
    """Two of these with one seed drop the same weights, if they are given the same tiles."""

    def __init__(self, keep_prob: float, seed: int) -> None:
        self._keep_prob = keep_prob
        self._generator = torch.Generator("cpu").manual_seed(seed)

    def factors(self, weights: Tensor) -> Tensor:
        draws = torch.empty(weights.shape, dtype=torch.float32, device="cpu")
        draws.bernoulli_(self._keep_prob, generator=self._generator)
        return draws.div_(self._keep_prob).to(weights.device)


@dataclass(frozen=True)
class Scoring:
    """All that turns q @ k.T into weights. `hidden` and `bias` broadcast to the scores."""

    scale: float
    window: Window
    hidden: Tensor | None = None
    bias: Tensor | None = None
    # For each query head, a score that takes part in the softmax but has no value.
    sink: Tensor | None = None
    dropout: Dropout | None = None


class Statistics(NamedTuple):
    """For each query, (batch, heads, positions, 1). Both are 0 where nothing is visible."""

    maximum: Tensor
    total: Tensor  # of exp(score - maximum)


class _Tile(NamedTuple):
    batch: slice
    query_heads: slice
    key_heads: slice
    queries: slice
    keys: slice

    def of_queries(self, tensor: Tensor) -> Tensor:
        return tensor[self.batch, self.query_heads, self.queries]

    def of_keys(self, tensor: Tensor) -> Tensor:
        return tensor[self.batch, self.key_heads, self.keys]

    def of_scores(self, tensor: Tensor) -> Tensor:
        """Slices a mask or a bias to one tile. Dimensions that broadcast are not sliced."""
        parts = self.batch, self.query_heads, self.queries, self.keys
        sized = zip(parts, tensor.shape, strict=True)
        return tensor[tuple(slice(None) if size == 1 else part for part, size in sized)]


def _slices(count: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def _tiles(q: Tensor, k: Tensor, window: Window) -> Iterator[_Tile]:
    (batch, heads, query_count, _), (_, key_heads, key_count, _) = q.shape, k.shape
    group = heads // key_heads
    per_key_head = max(group * min(query_count, _TILE_QUERIES) * key_count, 1)
    head_step = max(_TILE_SCORES // per_key_head, 1)
    for sequences, some, queries in itertools.product(
        _slices(batch, max(head_step // key_heads, 1)),
        _slices(key_heads, head_step),
        _slices(query_count, _TILE_QUERIES),
    ):
        keys = window.keys(queries, key_count)
        if keys.stop > keys.start and window.lowest <= window.highest:
            yield _Tile(
                sequences, slice(some.start * group, some.stop * group), some, queries, keys
            )


def _grouped(rows: Tensor, like: Tensor) -> Tensor:
    """Stacks the rows of the query heads that share a key head of `like`, so keys need no copy."""
    return rows.reshape(*like.shape[:2], -1, rows.shape[-1])


def _product(rows: Tensor, matrices: Tensor) -> Tensor:
    """Each query head's rows, times its key head's matrix."""
    return (_grouped(rows, matrices) @ matrices).view(*rows.shape[:-1], -1)


def _scores(tile: _Tile, scaled_q: Tensor, k: Tensor, scoring: Scoring) -> Tensor:
    scores = _product(scaled_q, tile.of_keys(k).mT)
    if scoring.bias is not None:
        scores.add_(tile.of_scores(scoring.bias), alpha=scoring.scale)
    if scoring.hidden is not None:
        scores.masked_fill_(tile.of_scores(scoring.hidden), -math.inf)
    # Only the keys at the two ends of a tile can lie outside the window of any of its queries.
    (lowest, highest), queries, keys = scoring.window, tile.queries, tile.keys
    for start, stop in [
        (keys.start, min(queries.stop - 1 + lowest, keys.stop)),
        (max(queries.start + highest + 1, keys.start), keys.stop),
    ]:
        if start < stop:
            i = torch.arange(queries.start, queries.stop, device=k.device)
            distance = torch.arange(start, stop, device=k.device) - i[:, None]
            edge = scores[..., start - keys.start : stop - keys.start]
            edge.masked_fill_((distance < lowest) | (distance > highest), -math.inf)
    return scores


def _without_padding(tensor: Tensor, hidden: Tensor | None) -> Tensor:
    """Keys or values in float32. Those that no query sees become 0, since 0 * NaN is NaN."""
    if hidden is None:
        return tensor.float()
    unseen = hidden.all(2)
    if unseen.shape[1] > 1:
        unseen = unseen.unflatten(1, (tensor.shape[1], -1)).all(2)
    return tensor.float().masked_fill(unseen[..., None], 0)


def _replaced(tensor: Tensor, old: float, new: float) -> Tensor:
    return tensor.masked_fill(tensor == old, new)


def _weighted_mean(weights: Tensor, values: Tensor, total: Tensor) -> Tensor:
    """Divides after the product, which is faster, unless the undivided sum overflows."""
    mean = _product(weights, values).div_(total)
    return mean if math.isfinite(mean.sum()) else _product(weights / total, values)


def attend(q: Tensor, k: Tensor, v: Tensor, scoring: Scoring, out: Tensor) -> Statistics:
    """Writes to `out`, which must hold zeros: a query that sees nothing keeps them."""
    k, v = k.float(), _without_padding(v, scoring.hidden)
    maxima, totals = q.new_zeros((2, *q.shape[:-1], 1), dtype=torch.float32)
    for tile in _tiles(q, k, scoring.window):
        scores = _scores(tile, tile.of_queries(q).float() * scoring.scale, k, scoring)
        sink = None if scoring.sink is None else scoring.sink[tile.query_heads, None, None]
        maximum = scores.amax(-1, keepdim=True)
        maximum = _replaced(maximum if sink is None else maximum.maximum(sink), -math.inf, 0)
        weights = scores.sub_(maximum).exp_()
        total = weights.sum(-1, keepdim=True)
        if sink is not None:
            total += (sink - maximum).exp()
        if scoring.dropout:
            weights *= scoring.dropout.factors(weights)
        # The largest score adds exp(0) = 1 to the total, which is 0 only if nothing is visible.
        tile.of_queries(out).copy_(_weighted_mean(weights, tile.of_keys(v), total.clamp_min(1)))
        tile.of_queries(maxima).copy_(maximum)
        tile.of_queries(totals).copy_(total)
    return Statistics(maxima, totals)


class AttentionGradients(NamedTuple):
    """float32 tensors that `attend_backward` adds to, shaped as their arguments."""

    q: Tensor
    k: Tensor
    v: Tensor
    bias: Tensor | None
    sink: Tensor | None


def _headroom(grad_out: Tensor, v: Tensor, out: Tensor) -> float:
    """The power of two to divide grad_out by, so that its products with v and out stay finite."""
    if not (grad_out.numel() and v.numel()):
        return 1.0
    largest_grad, *others = (float(tensor.abs().amax()) for tensor in (grad_out, v, out))
    _, exponent = math.frexp(largest_grad * max(*others, 1))  # 0 for NaN and infinity
    # Products below 2**96 leave room for the sums that follow.
    return 2.0 ** min(max(exponent - 96, 0), 96)


def attend_backward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scoring: Scoring,
    out: Tensor,
    statistics: Statistics,
    grad_out: Tensor,
    grads: AttentionGradients,
) -> None:
    """Takes the weights from `statistics`, which may cover more keys than these."""
    k, v = _without_padding(k, scoring.hidden), _without_padding(v, scoring.hidden)
    maxima = _replaced(statistics.maximum, -math.inf, 0)
    totals = _replaced(statistics.total, 0, math.inf)
    if (is_padding := statistics.total == 0).any():  # these queries may hold NaN too
        q, grad_out = q.masked_fill(is_padding, 0), grad_out.masked_fill(is_padding, 0)
    # Every gradient is linear in grad_out, so `factor` is put back as each one is added.
    if (factor := _headroom(grad_out, v, out)) > 1:
        grad_out = grad_out.float() / factor
    for tile in _tiles(q, k, scoring.window):
        keys, values = tile.of_keys(k), tile.of_keys(v)
        scaled_q, maximum = tile.of_queries(q).float() * scoring.scale, tile.of_queries(maxima)
        # Divide these rows by the softmax's total, since they are much smaller than the scores.
        grad_rows = tile.of_queries(grad_out) / tile.of_queries(totals)
        projection = (grad_rows * tile.of_queries(out)).sum(-1, keepdim=True)
        weights = kept = _scores(tile, scaled_q, k, scoring).sub_(maximum).exp_()
        grad_weights = _product(grad_rows, values.mT)
        if scoring.dropout:
            factors = scoring.dropout.factors(weights)
            kept, grad_weights = weights * factors, grad_weights.mul_(factors)
        grad_scores = grad_weights.sub_(projection).mul_(weights)

        tile.of_queries(grads.q).add_(_product(grad_scores, keys), alpha=scoring.scale * factor)
        for target, left, right in [(grads.k, grad_scores, scaled_q), (grads.v, kept, grad_rows)]:
            tile.of_keys(target).add_(_grouped(left, keys).mT @ _grouped(right, keys), alpha=factor)
        if grads.bias is not None:
            part = tile.of_scores(grads.bias)
            part.add_(grad_scores.sum_to_size(part.shape), alpha=scoring.scale * factor)
        if grads.sink is not None and scoring.sink is not None:
            share = (scoring.sink[tile.query_heads, None, None] - maximum).exp()
            grads.sink[tile.query_heads] -= (share * projection).sum((0, 2, 3)) * factor
