"""Filters for the logits from which a token is drawn."""

import torch
from torch import Tensor

from foothill.composite import limits, rules
from foothill.composite.declaration import composite
from foothill.composite.rules import TensorMeta, like


def _rule(logits: Tensor, p: Tensor | None, k: Tensor | None) -> TensorMeta:
    rules.floats(logits=logits, p=p)
    rules.dtype("k", k, *rules.INDICES)
    rules.shape("logits", logits, (None, None))
    rules.shape("p", p, logits.shape[:1])
    rules.shape("k", k, logits.shape[:1])
    return like(logits)


def _below_top_k(logits: Tensor, k: Tensor) -> Tensor:
    largest = logits.topk(int(k.max())).values
    return logits < largest.gather(1, k.long()[:, None] - 1)


def _outside_top_p(logits: Tensor, p: Tensor) -> Tensor:
    rising, order = logits.sort(stable=True)
    is_dropped = rising.softmax(1, dtype=torch.float32).cumsum_(1) <= 1 - p.float()[:, None]
    is_dropped[:, -1:] = False
    return torch.empty_like(is_dropped).scatter_(1, order, is_dropped)


@composite(rule=_rule, limits=[limits.one_type("logits p"), limits.types("k", torch.int32)])
def top_k_top_p(logits: Tensor, p: Tensor | None, k: Tensor | None) -> Tensor:
    """Replaces the unlikely logits of each row with -inf: first by k, and then by p.

    Args:
        logits: floats, (B, V).
        p: floats, (B,). What k has left is sorted upwards, stably. An entry is dropped if the sum
            of the softmax up to and including it is at most 1 - p. The last always stays.
        k: int32 or int64, (B,), from 1 to V. What is below the k-th largest is dropped, so ties
            with it stay.

    Returns:
        logits: a new tensor, as the given one.

    Readings:
        One source wants k to be at most 1024, but a caller passes any k, so that is accepted.
        With neither p nor k, nothing is dropped.

    Outside check:
        Golden.
    """
    kept = logits.clone()
    if k is not None and len(k):
        rules.indices("k", k, 1, logits.shape[1] + 1)
        kept.masked_fill_(_below_top_k(logits, k), -torch.inf)
    return kept if p is None else kept.masked_fill_(_outside_top_p(kept, p), -torch.inf)
