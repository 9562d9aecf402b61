"""Joins the results of attention over different keys, as if one softmax had covered them all."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from foothill.composite import limits, rules
from foothill.composite.declaration import composite
from foothill.composite.rules import TensorMeta, like
from foothill.core.errors import AclError


def merge(lses: Sequence[Tensor], outs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The whole output and log-sum-exp, in float32. An lse lacks its output's last dimension."""
    stacked = torch.stack(list(lses))
    # Subtracting the whole log-sum-exp instead would lose the weights' digits if it is large.
    weights = stacked.softmax(0)
    merged, term = (outs[0].new_zeros(outs[0].shape, dtype=torch.float32) for _ in range(2))
    for lse, weight, out in zip(lses, weights, outs, strict=True):
        term.copy_(out).mul_(weight[..., None])
        term[lse == -math.inf] = 0  # where the part's output may hold anything
        merged += term
    return merged, stacked.logsumexp(0)


def add_sink(out: Tensor, maximum: Tensor, total: Tensor, sink: Tensor) -> None:
    """Lets a score that has no value join the softmax. It updates the other three, in float32."""
    old = maximum.masked_fill(total == 0, -math.inf)
    new = torch.maximum(old, sink)
    maximum.copy_(new.masked_fill_(new == -math.inf, 0))
    of_keys = total * (old - maximum).exp()
    total.copy_(of_keys + (sink - maximum).exp())
    out.mul_(of_keys / total.clamp_min(1))


def _update_rule(
    lse: list[Tensor], local_out: list[Tensor], update_type: int
) -> tuple[TensorMeta, TensorMeta | None]:
    rules.choice("update_type", update_type, (0, 1))
    if not lse or len(lse) != len(local_out):
        raise AclError(
            f"lse has {len(lse)} tensors and local_out has {len(local_out)}; they must have as "
            "many, and at least one"
        )
    first = local_out[0]
    rules.dtype("local_out[0]", first, *rules.FLOATS)
    rules.shape("local_out[0]", first, (None, None))
    for index, (part_lse, part_out) in enumerate(zip(lse, local_out, strict=True)):
        rules.dtype(f"lse[{index}]", part_lse, torch.float32)
        rules.shape(f"lse[{index}]", part_lse, first.shape[:1])
        rules.dtype(f"local_out[{index}]", part_out, first.dtype)
        rules.shape(f"local_out[{index}]", part_out, first.shape)
    return like(first), like(lse[0]) if update_type else None


@composite(
    rule=_update_rule,
    limits=[
        limits.needs("lse must have at most 16 tensors", lambda lse: len(lse) <= 16),
        limits.needs(
            "a row of local_out must be a multiple of 8 wide, up to 512",
            lambda local_out: local_out[0].shape[1] in range(8, 513, 8),
        ),
    ],
)
def attention_update(
    lse: list[Tensor], local_out: list[Tensor], update_type: int
) -> tuple[Tensor, Tensor | None]:
    """Merges attention over several parts of the keys: out = sum(exp(lse[i] - L) * local_out[i]).

    Args:
        lse: each part's log-sum-exp, float32 (R,). Where it is -inf, the part adds nothing.
        local_out: each part's output, (R, D), in one float type.
        update_type: 1 to return L as well, or 0.

    Returns:
        out: as a tensor of local_out.
        L: float32 (R,), the log-sum-exp of the parts' lse. With update_type 0 it is None.

    Readings:
        A row in which every lse is -inf gives zeros, and an L of -inf.

    Outside check:
        Golden.
    """
    out, whole = merge(lse, local_out)
    return out, whole if update_type else None
