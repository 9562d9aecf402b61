"""A mixture of experts' router: which experts each token goes to, and with what weights."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import limits, rules
from foothill.composite.declaration import Gradients, composite
from foothill.composite.rules import TensorMeta
from foothill.core.errors import AclError

_SOFTMAX, _SIGMOID = 0, 1


def _best(scores: Tensor, count: int) -> Tensor:
    """The indices of the largest scores, best first. Unlike topk, ties go to the lower index."""
    return scores.argsort(dim=-1, descending=True, stable=True)[..., :count]


def _softmax_rule(x: Tensor, finished: Tensor | None, k: int) -> tuple[TensorMeta, ...]:
    rules.floats(x=x)
    rules.rank("x", x, 1)
    rules.dtype("finished", finished, torch.bool)
    rules.shape("finished", finished, x.shape[:-1])
    rules.between("k", k, 1, x.shape[-1])
    return tuple(
        TensorMeta((*x.shape[:-1], k), dtype) for dtype in (x.dtype, torch.int32, torch.int32)
    )


@composite(
    rule=_softmax_rule,
    limits=[limits.ranks("x", 2, 3), limits.needs("k must be at most 1024", lambda k: k <= 1024)],
)
def gating_top_k_softmax(x: Tensor, finished: Tensor | None, k: int) -> tuple[Tensor, ...]:
    """The k largest of softmax(x), in descending order. They are not renormalised.

    Args:
        x: floats, (..., E), for T tokens in all. A float16 softmax is rounded before the choice.
        finished: bool, of shape x.shape[:-1]. Where it is True, every id is E.

    Returns:
        weights: (..., k), in x's type.
        ids: int32, (..., k). Of equal weights, the lower id comes first.
        row_idx: int32, (..., k), with j * T + t at [t, j].

    Outside check:
        Tested, with real callers' code.
    """
    p = x.softmax(-1, dtype=torch.float32)
    ids = _best(p.half() if x.dtype == torch.float16 else p, k)
    weights = p.gather(-1, ids)
    if finished is not None:
        ids = ids.masked_fill(finished[..., None], x.shape[-1])
    rows = torch.arange(ids.numel(), device=x.device).view(k, ids.numel() // k).T
    return weights, ids, rows


class _Gating(NamedTuple):
    x: Tensor
    k: int
    bias: Tensor | None
    k_group: int
    group_count: int
    group_select_mode: int
    renorm: int
    norm_type: int
    routed_scaling_factor: float
    eps: float

    def probabilities(self) -> Tensor:
        x = self.x.float()
        return x.sigmoid() if self.norm_type == _SIGMOID else x.softmax(-1)

    @property
    def renormalises(self) -> bool:
        return self.norm_type == _SIGMOID or self.renorm == 1

    def weights(self, p: Tensor, ids: Tensor) -> Tensor:
        """The chosen experts' weights, before routed_scaling_factor."""
        chosen = p.gather(1, ids)
        return chosen / (chosen.sum(1, keepdim=True) + self.eps) if self.renormalises else chosen


def _rule(a: _Gating) -> tuple[TensorMeta, ...]:
    rules.floats(x=a.x, bias=a.bias)
    rules.shape("x", a.x, (None, None))
    tokens, experts = a.x.shape
    rules.shape("bias", a.bias, (experts,))
    for name in ("group_select_mode", "renorm", "norm_type"):
        rules.choice(name, getattr(a, name), (0, 1))
    if a.group_count < 1 or experts % a.group_count:
        raise AclError(f"group_count is {a.group_count}; it must divide the {experts} experts")
    if a.group_count > 1 and a.group_select_mode == 1 and experts < 2 * a.group_count:
        raise AclError("group_select_mode is 1, which needs two experts in each group")
    rules.between("k_group", a.k_group, 1, a.group_count)
    rules.between("k", a.k, 1, a.k_group * (experts // a.group_count))
    chosen = tokens, a.k
    return (
        TensorMeta(chosen, a.x.dtype),
        TensorMeta(chosen, torch.int32),
        TensorMeta(a.x.shape, torch.float32),
    )


def _backward(a: _Gating, results: Sequence[Tensor], grad: Tensor) -> Gradients:
    p, ids = a.probabilities(), results[1].long()
    weights = a.weights(p, ids)
    # Work with the gradient of log(p), since that of p overflows where all p are near 0.
    chosen = grad * weights
    if a.renormalises:
        chosen = chosen - weights * chosen.sum(1, keepdim=True)
    grad_log_p = torch.zeros_like(p).scatter(1, ids, chosen)
    if a.norm_type == _SIGMOID:
        grad_x = grad_log_p * (1 - p)
    else:
        grad_x = grad_log_p - p * grad_log_p.sum(1, keepdim=True)
    return {"x": grad_x * a.routed_scaling_factor, "bias": None}  # the bias only steers the choice


def _groups_fit(x: Tensor, group_count: int) -> bool:
    size = x.shape[1] // group_count
    return size > 2 and math.ceil(size / 32) * 32 * group_count <= 2048


@composite(
    rule=_rule,
    limits=[
        limits.one_type("x bias"),
        limits.needs(
            "a group must have more than 2 experts, and that number, rounded up to a multiple of "
            "32, times group_count must be at most 2048",
            _groups_fit,
        ),
    ],
    backward=_backward,
)
def gating_top_k(a: _Gating, out_flag: bool) -> tuple[Tensor, ...]:
    """Chooses the k experts with the largest p + bias, among the best `k_group` groups.

    Args:
        x: floats, (T, E).
        bias: floats, (E,). It steers the choice, and is no part of the weights.
        norm_type: p is softmax(x) for 0, and sigmoid(x) for 1.
        group_count: how many runs of equal length the experts form.
        group_select_mode: a group's score is its largest (0), or the sum of its two largest (1).
        renorm: 1 divides the weights by their sum + `eps`. With sigmoid, they always are.
        routed_scaling_factor: multiplies the weights last.

    Returns:
        weights: (T, k), in x's type.
        ids: int32, (T, k), the best first. Of equals, the lower id comes first.
        p: float32, (T, E). Zeros without `out_flag`.

    Readings:
        One source allows only renorm 0, but callers pass 1, so that is accepted.

    Outside check:
        Tested, with real callers' code.
    """
    p = a.probabilities()
    scores = p if a.bias is None else p + a.bias
    if a.group_count == 1:
        ids = _best(scores, a.k)
    else:
        groups = scores.unflatten(1, (a.group_count, -1))
        size = groups.shape[-1]
        kept = _best(groups.topk(a.group_select_mode + 1).values.sum(-1), a.k_group).sort().values
        candidates = (kept[..., None] * size + torch.arange(size, device=p.device)).flatten(1)
        ids = candidates.gather(1, _best(scores.gather(1, candidates), a.k))
    return a.weights(p, ids) * a.routed_scaling_factor, ids, p if out_flag else torch.zeros_like(p)
