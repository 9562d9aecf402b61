"""Sends tokens to experts on other ranks, and sums what comes back.

There are W ranks with L experts each. A rank has T tokens with K choices each, and choice k of
token t is its route t * K + k.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from foothill.composite import limits, rules, undefined
from foothill.composite.communication.groups import Group
from foothill.composite.declaration import composite
from foothill.composite.moe.permutation import weighted_sum, with_a_row_for_dropped
from foothill.composite.quantization import quantized_rows
from foothill.composite.rules import HALVES, TensorMeta
from foothill.core.errors import AclError

_DISPATCH, _COMBINE = "npu_moe_distribute_dispatch_v2", "npu_moe_distribute_combine_v2"
# The values of quant_mode.
_COPY, _DYNAMIC = 0, 2
# The values of expert_token_nums_type.
_ENDS, _COUNTS = 0, 1


class _Routes(NamedTuple):
    """What both calls are told."""

    expert_ids: Tensor
    expert_scales: Tensor | None
    x_active_mask: Tensor | None
    group_ep: str
    ep_world_size: int
    ep_rank_id: int
    moe_expert_num: int
    tp_world_size: int
    global_bs: int

    @property
    def local_experts(self) -> int:
        return self.moe_expert_num // self.ep_world_size

    @property
    def all_tokens(self) -> int:
        return self.global_bs or self.expert_ids.shape[0] * self.ep_world_size

    @property
    def capacity(self) -> int:
        """A: the most rows that can arrive at a rank."""
        return self.all_tokens * min(self.local_experts, self.expert_ids.shape[1])

    @property
    def assist_length(self) -> int:
        return max(self.expert_ids.numel(), 128 * self.capacity)

    def count_lengths(self) -> tuple[int, int]:
        """The length of ep_recv_counts, without expert_scales and with them."""
        spare = 2 * self.all_tokens * self.expert_ids.shape[1] * (self.ep_world_size // 8)
        return self.moe_expert_num, self.moe_expert_num + spare

    def check_shapes(self) -> None:
        rules.dtype("expert_ids", self.expert_ids, *rules.INDICES)
        rules.shape("expert_ids", self.expert_ids, (None, None))
        (tokens, choices), ranks = self.expert_ids.shape, self.ep_world_size
        rules.floats(expert_scales=self.expert_scales)
        rules.shape("expert_scales", self.expert_scales, (tokens, choices))
        rules.dtype("x_active_mask", self.x_active_mask, torch.bool)
        rules.shape("x_active_mask", self.x_active_mask, (tokens,), (tokens, choices))
        rules.between("ep_world_size", ranks, 1)
        rules.between("ep_rank_id", self.ep_rank_id, 0, ranks - 1)
        rules.between("moe_expert_num", self.moe_expert_num, 1)
        rules.between("the number of columns of expert_ids", choices, 1, self.moe_expert_num)
        rules.choice("tp_world_size", self.tp_world_size, (0, 1), unimplemented=(2,))
        for name in ("moe_expert_num", "global_bs"):
            if (value := getattr(self, name)) % ranks:
                raise AclError(
                    f"{name} is {value}; it must be a multiple of ep_world_size, {ranks}"
                )
        rules.between("unless it is 0, global_bs", self.all_tokens, tokens * ranks)

    def terms(self, name: str, rows: Tensor) -> dict[str, object]:
        """What the ranks must agree on. `rows` is the argument `name`."""
        return {
            f"the type of {name}": rules.type_names(rows.dtype),
            f"the width of {name}": rows.shape[1],
            "the number of columns of expert_ids": self.expert_ids.shape[1],
            "moe_expert_num": self.moe_expert_num,
            "global_bs (or, if that is 0, ep_world_size times the tokens)": self.all_tokens,
        }

    def sent(self, group: Group) -> tuple[Tensor, Tensor]:
        """Checks values. Returns the active routes, sorted by expert, and their counts: (W, L)."""
        group.check_size("ep_world_size", self.ep_world_size)
        group.check_rank("ep_rank_id", self.ep_rank_id)
        ids, mask = self.expert_ids.long(), self.x_active_mask
        if mask is None:
            mask = torch.ones_like(ids, dtype=torch.bool)
        elif mask.ndim == 1:
            if (mask[1:] & ~mask[:-1]).any():
                raise AclError("x_active_mask has True after False; active tokens must come first")
            mask = mask[:, None].expand_as(ids)
        routes, experts = mask.flatten().nonzero()[:, 0], ids[mask]
        rules.indices("expert_ids", experts, 0, self.moe_expert_num)
        experts, order = experts.sort(stable=True)
        routes = routes[order]
        tokens = routes // ids.shape[1]
        if len(repeats := ((experts.diff() == 0) & (tokens.diff() == 0)).nonzero()):
            token, expert = int(tokens[repeats[0]]), int(experts[repeats[0]])
            raise AclError(
                f"expert_ids holds {expert} twice in row {token}; a row's ids must differ"
            )
        return routes, experts.bincount(minlength=self.moe_expert_num).view(group.size, -1)


def _by_column(counts: Tensor) -> Tensor:
    """Rows lie in runs of counts[i, j], in the order of (i, j). This sorts them by (j, i)."""
    columns = torch.arange(counts.shape[1], device=counts.device).repeat(len(counts))
    return columns.repeat_interleave(counts.flatten()).argsort(stable=True)


_ON_A2 = (*range(2, 9), 16, 32, 64, 128, 256)
_LIMITS = [
    limits.types("expert_ids", torch.int32),
    limits.types("expert_scales", torch.float32),
    limits.every("expert_ids", "have at most 16 columns", lambda ids: ids.shape[1] <= 16),
    limits.every("expert_ids", "have at most 256 rows", lambda ids: ids.shape[0] <= 256).on("a2"),
    limits.needs(
        "ep_world_size must be 2 to 8, 16, 32, 64, 128 or 256",
        lambda ep_world_size: ep_world_size in _ON_A2,
    ).on("a2"),
]


def _dispatch_rule(
    x: Tensor, a: _Routes, quant_mode: int, expert_token_nums_type: int
) -> tuple[TensorMeta, ...]:
    a.check_shapes()
    rules.floats(x=x)
    rules.shape("x", x, (a.expert_ids.shape[0], None))
    rules.choice("quant_mode", quant_mode, (_COPY, _DYNAMIC), unimplemented=(1, 3, 4))
    rules.choice("expert_token_nums_type", expert_token_nums_type, (_ENDS, _COUNTS))
    return (
        TensorMeta((a.capacity, x.shape[1]), x.dtype if quant_mode == _COPY else torch.int8),
        TensorMeta((a.capacity,), torch.float32),
        TensorMeta((a.assist_length,), torch.int32),
        TensorMeta((a.local_experts,), torch.int64),
        TensorMeta((a.count_lengths()[a.expert_scales is not None],), torch.int32),
        TensorMeta((a.tp_world_size,), torch.int32),
        TensorMeta((a.capacity,), torch.float32),
    )


@composite(rule=_dispatch_rule, limits=[limits.types("x", *HALVES), *_LIMITS])
def dispatch(
    x: Tensor, a: _Routes, quant_mode: int, expert_token_nums_type: int
) -> tuple[Tensor, ...]:
    """Sends each token to the ranks that hold its experts. Every rank of the group must call it.

    With W ranks, each holds L = moe_expert_num / W experts, and those of rank r begin at r * L.
    At most A = global_bs * min(L, K) rows can arrive at a rank.

    Args:
        x: floats, (T, H).
        expert_ids: integers, (T, K). A token's active ids must differ.
        group_ep: a [group's name](npu.md#communication). `ep_world_size` must be its size, and
            `ep_rank_id` this rank's place in it.
        x_active_mask: bool: (T,), with every True first, or (T, K). Only these routes are sent.
        expert_scales: floats, (T, K), or None.
        quant_mode: 0 sends rows as they are. 2 makes them int8, as npu_dynamic_quant does.
        global_bs: W times the largest T of any rank. 0 will do if all have the same T.
        expert_token_nums_type: 1 for counts, or 0 for cumulative ends.
        tp_world_size: 0 or 1.

    Returns:
        expand_x: (A, H): the rows that arrive, sorted by expert. Unused rows are zeros.
        dynamic_scales: float32, (A,): their scales with quant_mode 2, and otherwise zeros.
        assist_info_for_combine: int32, (max(T * K, 128 * A),). It is only for
            npu_moe_distribute_combine_v2, and a device's holds something else.
        expert_token_nums: int64, (L,): the rows of each of this rank's experts.
        ep_recv_counts: int32, (L * W,): where the rows of each expert from each rank end. With
            `expert_scales`, 2 * global_bs * K * (W // 8) zeros follow.
        tp_recv_counts: int32 zeros, (tp_world_size,).
        expand_scales: float32, (A,): each row's entry of `expert_scales`, or zeros.

    Readings:
        An expert's rows are in the order of their ranks, and then of their tokens.
        `global_bs` may be a larger multiple of W, if it is the same on all ranks.
        The id of a route that is not active may be anything.

    Outside check:
        Unchecked.
    """
    group = Group("group_ep", a.group_ep, x.device)
    with group.agreeing(_DISPATCH, a.terms("x", x) | {"quant_mode": quant_mode}):
        routes, sent = a.sent(group)
    (arrived,) = group.swapped(sent)

    no_scales = x.new_zeros(len(x), dtype=torch.float32)
    rows, scales = quantized_rows(x) if quant_mode == _DYNAMIC else (x, no_scales)
    tokens = routes // a.expert_ids.shape[1]
    weights = no_scales[tokens] if a.expert_scales is None else a.expert_scales.flatten()[routes]
    outgoing = rows.index_select(0, tokens), scales[tokens], weights.float(), routes.int()
    incoming = group.exchanged(outgoing, sent.sum(1).tolist(), arrived.sum(1).tolist())

    order, counts = _by_column(arrived), arrived.sum(0)
    rows, scales, weights, sources = (tensor.index_select(0, order) for tensor in incoming)
    spare_counts = a.count_lengths()[a.expert_scales is not None] - a.moe_expert_num
    return (
        undefined.padded(rows, a.capacity),
        undefined.padded(scales, a.capacity),
        functional.pad(sources, (0, a.assist_length - len(sources))),
        counts if expert_token_nums_type == _COUNTS else counts.cumsum(0),
        functional.pad(arrived.T.flatten().cumsum(0), (0, spare_counts)),
        sources.new_zeros(a.tp_world_size),
        undefined.padded(weights, a.capacity),
    )


class _Returning(NamedTuple):
    expand_x: Tensor
    assist_info_for_combine: Tensor
    ep_send_counts: Tensor
    shared_expert_x: Tensor | None


def _combine_rule(
    a: _Routes, b: _Returning, tp_send_counts: Tensor | None, expand_scales: Tensor | None
) -> TensorMeta:
    a.check_shapes()
    rules.floats(expand_x=b.expand_x, shared_expert_x=b.shared_expert_x)
    rules.shape("expand_x", b.expand_x, (a.capacity, None))
    tokens, width = a.expert_ids.shape[0], b.expand_x.shape[1]
    rules.shape("shared_expert_x", b.shared_expert_x, (tokens, width))
    rules.dtype("assist_info_for_combine", b.assist_info_for_combine, torch.int32)
    rules.shape("assist_info_for_combine", b.assist_info_for_combine, (a.assist_length,))
    rules.dtype("ep_send_counts", b.ep_send_counts, torch.int32)
    lengths = a.count_lengths()[: 1 if a.ep_world_size < 8 else 2]
    rules.shape("ep_send_counts", b.ep_send_counts, *([length] for length in lengths))
    rules.dtype("tp_send_counts", tp_send_counts, torch.int32)
    rules.dtype("expand_scales", expand_scales, torch.float32)
    rules.shape("expand_scales", expand_scales, (a.capacity,))
    return TensorMeta((tokens, width), b.expand_x.dtype)


@composite(rule=_combine_rule, limits=[limits.types("expand_x", *HALVES), *_LIMITS])
def combine(a: _Routes, b: _Returning) -> Tensor:
    """Undoes npu_moe_distribute_dispatch_v2. Every rank of the group must call it.

    out[t] = shared_expert_x[t] + the sum over k of expert_scales[t, k] * the route's row.

    Args:
        expand_x: floats, (A, H): what the experts made of the rows that arrived, in their order.
        expert_ids, x_active_mask, group_ep, global_bs: as the dispatch was given them.
        assist_info_for_combine, ep_send_counts, tp_send_counts, expand_scales: the dispatch's
            third, fifth, sixth and seventh results.
        expert_scales: floats, (T, K).
        shared_expert_x: floats, (T, H), or None for 0.

    Returns:
        out: (T, H), in expand_x's type.

    Readings:
        A route that is not active adds nothing, so a token that is not gets `shared_expert_x`.
        Rows come back as they are, whatever `comm_quant_mode` says.

    Outside check:
        Unchecked.
    """
    group = Group("group_ep", a.group_ep, b.expand_x.device)
    with group.agreeing(_COMBINE, a.terms("expand_x", b.expand_x)):
        routes, sent = a.sent(group)
        ends = b.ep_send_counts[: a.moe_expert_num].tolist()
        lengths = rules.counts("ep_send_counts", ends, cumulative=True)
        rules.total("ep_send_counts", lengths, a.capacity, "expand_x", exact=False)
    held = sent.new_tensor(lengths).view(a.local_experts, group.size)
    order = _by_column(held)
    outgoing = [tensor.index_select(0, order) for tensor in (b.expand_x, b.assist_info_for_combine)]
    (returning,) = group.swapped(held.T)
    rows, sources = group.exchanged(outgoing, held.sum(0).tolist(), returning.sum(1).tolist())

    with group.agreeing(_COMBINE, {}):
        if not (torch.equal(returning, sent) and torch.equal(sources.long(), routes)):
            raise AclError(
                "the rows that came back are not those of expert_ids and x_active_mask; these, and "
                "every rank's assist_info_for_combine and ep_send_counts, must be of one dispatch"
            )
    places = routes.new_full((a.expert_ids.numel(),), -1)
    places[routes] = torch.arange(len(routes), device=routes.device)
    places = places.view(a.expert_ids.shape)
    assert a.expert_scales is not None
    weights = a.expert_scales.masked_fill(places < 0, 0)
    out = weighted_sum(*with_a_row_for_dropped(rows, places), weights)
    return out if b.shared_expert_x is None else out.add_(b.shared_expert_x)
