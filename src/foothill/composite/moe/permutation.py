"""Sorts tokens by expert for training, and brings them back.

There are T tokens, each with K choices. Choice k of token t is the route t * K + k.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from foothill.composite import limits, rules
from foothill.composite.declaration import Gradients, composite
from foothill.composite.rules import TensorMeta
from foothill.core.products import PRODUCTS

# A device sorts ids as float32 values, which are exact only below this.
_SORTABLE = 2**24 - 1


def inverse(order: Tensor) -> Tensor:
    """The inverse of a permutation."""
    return torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=order.device))


def weighted_sum(rows: Tensor, index: Tensor, weights: Tensor | None) -> Tensor:
    """out[t] = the sum over k of weights[t, k] * rows[index[t, k]], in float32.

    It takes one choice at a time, so that it needs no tensor of T * K rows.
    """
    out = rows.new_zeros(index.shape[0], rows.shape[1], dtype=torch.float32)
    for k in range(index.shape[1]):
        chosen = rows.index_select(0, index[:, k])
        out = out.add_(chosen) if weights is None else out.addcmul_(chosen, weights[:, k, None])
    return out


def with_a_row_for_dropped(rows: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    """Appends a row of zeros, and points each index of -1, which marks a dropped route, at it."""
    count = rows.shape[0]
    zeros = rows.new_zeros(1, *rows.shape[1:])
    return torch.cat([rows, zeros]), index.masked_fill(index < 0, count)


def _choices(indices: Tensor) -> int:
    return indices.shape[1] if indices.ndim == 2 else 1


def _permute_rule(
    tokens: Tensor, indices: Tensor, num_out_tokens: int | None
) -> tuple[TensorMeta, TensorMeta]:
    rules.floats(tokens=tokens)
    rules.shape("tokens", tokens, (None, None))
    rules.dtype("indices", indices, *rules.INDICES)
    rules.shape("indices", indices, (tokens.shape[0], None), tokens.shape[:1])
    kept = routes = indices.numel()
    if num_out_tokens:
        rules.between("num_out_tokens", num_out_tokens, -routes)
        kept = min(num_out_tokens, routes) if num_out_tokens > 0 else routes + num_out_tokens
    return TensorMeta((kept, tokens.shape[1]), tokens.dtype), TensorMeta((routes,), torch.int32)


def _permute_backward(indices: Tensor, results: Sequence[Tensor], grad: Tensor) -> Gradients:
    if dropped := indices.numel() - grad.shape[0]:
        grad = torch.cat([grad, grad.new_zeros(dropped, grad.shape[1])])
    rows = results[1].view(indices.shape[0], _choices(indices))
    return {"tokens": weighted_sum(grad, rows, None)}


@composite(
    rule=_permute_rule,
    limits=[
        limits.every("indices", "have at most 512 choices a token", lambda x: _choices(x) <= 512),
        limits.needs(
            f"the size of indices, and each id in it, must be below {_SORTABLE}",
            lambda indices: indices.numel() < _SORTABLE and (indices < _SORTABLE).all(),
            reads_values=True,
        ),
    ],
    backward=_permute_backward,
)
def token_permute(
    tokens: Tensor, indices: Tensor, num_out_tokens: int | None
) -> tuple[Tensor, Tensor]:
    """Gives each route a copy of its token, sorted stably by expert.

    Args:
        tokens: floats, (T, H).
        indices: int32 or int64, (T, K) or (T,): the experts.
        num_out_tokens: keeps the first so many rows or, if it is negative, drops the last.
            None and 0 keep them all.

    Returns:
        permuted_tokens: (T * K, H), less the rows dropped.
        sorted_indices: int32, (T * K,): the row that each route went to. This is the inverse of
            what Megatron's function of the same name returns.

    Readings:
        One source lists only bfloat16. Every float type passes.

    Outside check:
        Tested, with real callers' code.
    """
    order = indices.flatten().argsort(stable=True)
    sources = order[: num_out_tokens or None] // max(_choices(indices), 1)
    return tokens.index_select(0, sources), inverse(order)


def _unpermute_rule(
    permuted_tokens: Tensor, sorted_indices: Tensor, probs: Tensor | None
) -> TensorMeta:
    rules.floats(permuted_tokens=permuted_tokens, probs=probs)
    rules.shape("permuted_tokens", permuted_tokens, (None, None))
    rules.shape("probs", probs, (None, None))
    rules.dtype("sorted_indices", sorted_indices, *rules.INDICES)
    rules.shape("sorted_indices", sorted_indices, (None if probs is None else probs.numel(),))
    tokens = (sorted_indices if probs is None else probs).shape[0]
    return TensorMeta((tokens, permuted_tokens.shape[1]), permuted_tokens.dtype)


def _unpermute_backward(
    permuted_tokens: Tensor, sorted_indices: Tensor, probs: Tensor | None, grad: Tensor
) -> Gradients:
    rows, index = with_a_row_for_dropped(permuted_tokens, sorted_indices)
    grad, grad_rows = grad.float(), torch.zeros_like(rows, dtype=torch.float32)
    if probs is None:
        return {"permuted_tokens": grad_rows.index_add(0, index, grad)[:-1]}
    index, grad_probs = index.reshape(probs.shape), torch.zeros_like(probs)
    for k in range(probs.shape[1]):
        grad_rows.index_add_(0, index[:, k], grad * probs[:, k, None])
        grad_probs[:, k] = (grad * rows.index_select(0, index[:, k])).sum(1)
    return {"permuted_tokens": grad_rows[:-1], "probs": grad_probs}


@composite(
    rule=_unpermute_rule,
    limits=[
        limits.needs(
            "sorted_indices must not hold -1",
            lambda sorted_indices: not (sorted_indices == -1).any(),
            "vllm-ascend 182b75e, which passes -1 only on 950",
            reads_values=True,
        ).on(*(name for name in PRODUCTS if name != "950"))
    ],
    backward=_unpermute_backward,
)
def token_unpermute(
    permuted_tokens: Tensor, sorted_indices: Tensor, probs: Tensor | None
) -> Tensor:
    """out[t] = the sum over k of probs[t, k] * permuted_tokens[sorted_indices[t * K + k]].

    Args:
        permuted_tokens: floats, (rows, H).
        sorted_indices: int32 or int64, (T * K,): the row of each route, or -1 if it was dropped.
        probs: floats, (T, K). Without it K is 1, and the call is a plain gather.

    Returns:
        out: (T, H), in the type of permuted_tokens.

    Readings:
        A route whose index is -1 adds nothing, whatever its weight, and has no gradient.
        What a device does with an index past the end is unknown, so it is refused.

    Outside check:
        Tested, with real callers' code.
    """
    rules.indices("sorted_indices", sorted_indices, -1, len(permuted_tokens))
    if (is_dropped := sorted_indices < 0).any():
        permuted_tokens, sorted_indices = with_a_row_for_dropped(permuted_tokens, sorted_indices)
        probs = None if probs is None else probs.masked_fill(is_dropped.reshape(probs.shape), 0)
    if probs is None:
        return permuted_tokens.index_select(0, sorted_indices)
    return weighted_sum(permuted_tokens, sorted_indices.reshape(probs.shape), probs)
