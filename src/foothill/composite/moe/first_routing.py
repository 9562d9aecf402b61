"""The two calls that npu_moe_init_routing_v2 does the work of."""

import torch
from torch import Tensor

from foothill.composite import limits, rules
from foothill.composite.declaration import composite
from foothill.composite.moe.permutation import inverse
from foothill.composite.rules import TensorMeta
from foothill.core.errors import AclError


def _routing_rule(
    x: Tensor, row_idx: Tensor, expert_idx: Tensor, active_num: int
) -> tuple[TensorMeta, ...]:
    rules.floats(x=x)
    rules.shape("x", x, (None, None))
    rules.dtype("expert_idx", expert_idx, *rules.INDICES)
    rules.dtype("row_idx", row_idx, *rules.INDICES)
    rules.shape("expert_idx", expert_idx, (x.shape[0], None))
    rules.shape("row_idx", row_idx, expert_idx.shape)
    rules.between("active_num", active_num, 0)
    rows = min(active_num, x.shape[0]) * expert_idx.shape[1]
    indices = TensorMeta((expert_idx.numel(),), torch.int32)
    return TensorMeta((rows, x.shape[1]), x.dtype), indices, indices


@composite(rule=_routing_rule, limits=[limits.types("row_idx expert_idx", torch.int32)])
def init_routing(
    x: Tensor, row_idx: Tensor, expert_idx: Tensor, active_num: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Gives each route a copy of its token, sorted stably by expert.

    Args:
        x: floats, (T, H).
        row_idx: integers, (T, K): a number below T * K for each route, and each number once. A
            route numbered r copies token r % T. npu_moe_gating_top_k_softmax gives k * T + t.
        expert_idx: integers, (T, K).
        active_num: it counts tokens: at most K times so many rows are kept.

    Returns:
        expanded_x: (min(active_num, T) * K, H).
        expanded_row_idx: int32, (T * K,): the row of the route with each number, as
            npu_moe_finalize_routing's mode 0 takes it.
        expanded_expert_idx: int32, (T * K,): the ids, sorted.

    Outside check:
        Golden.
    """
    rules.indices("row_idx", row_idx, 0, row_idx.numel())
    if len(repeats := (row_idx.flatten().bincount() > 1).nonzero()):
        raise AclError(f"row_idx holds {int(repeats[0])} twice; each route needs its own number")
    experts, order = expert_idx.flatten().sort(stable=True)
    numbers = row_idx.flatten()[order].long()
    tokens = numbers[: min(active_num, len(x)) * expert_idx.shape[1]] % max(len(x), 1)
    return x.index_select(0, tokens), inverse(numbers), experts


def _expert_tokens_rule(sorted_expert_for_source_row: Tensor, num_expert: int) -> TensorMeta:
    rules.dtype("sorted_expert_for_source_row", sorted_expert_for_source_row, *rules.INDICES)
    rules.shape("sorted_expert_for_source_row", sorted_expert_for_source_row, (None,))
    rules.between("num_expert", num_expert, 1)
    return TensorMeta((num_expert,), torch.int32)


@composite(
    rule=_expert_tokens_rule,
    limits=[
        limits.types("sorted_expert_for_source_row", torch.int32),
        limits.needs("num_expert must be at most 2048", lambda num_expert: num_expert <= 2048),
    ],
)
def compute_expert_tokens(sorted_expert_for_source_row: Tensor, num_expert: int) -> Tensor:
    """The row at which each expert's rows end. These are cumulative ends, and not counts.

    Args:
        sorted_expert_for_source_row: integers, (rows,): ids from 0 on, in ascending order. One of
            `num_expert` or more is not counted.

    Returns:
        expert_tokens: int32, (num_expert,).

    Outside check:
        Tested.
    """
    name, ids = "sorted_expert_for_source_row", sorted_expert_for_source_row.contiguous()
    if len(falls := (ids[1:] < ids[:-1]).nonzero()):
        raise AclError(f"{name} falls after entry {int(falls[0])}; it must be sorted")
    if len(ids):
        rules.between(f"the first id of {name}", int(ids[0]), 0)
    return torch.searchsorted(ids, torch.arange(num_expert, device=ids.device), right=True)
