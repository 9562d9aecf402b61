"""Calls that communicate, in a group of one rank. npu/device/programs/fused_ranks.py has more.

A2 takes no such group, so the samples that compute are for other products.
"""

import functools
import os
from collections.abc import Iterator
from unittest import mock

import torch
import torch.distributed as dist
from torch import float16, float32

from foothill.npu.calls.overload import device_is_on
from records.record import (
    ELEMENTWISE,
    SUMMED,
    CallRecord,
    Sample,
    codes,
    for_reference,
    int32,
    normal,
    positive,
    sample,
    shuffled,
)
from records.references import communication as reference

NO_GROUP = "no such group"


@functools.cache
@mock.patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo")
def _lone_group() -> dist.ProcessGroup:
    """On the host it is not the default group, which other tests of this process may want."""
    if device_is_on():
        dist.init_process_group("hccl", store=dist.HashStore(), rank=0, world_size=1)
        return dist.group.WORLD
    group = dist.ProcessGroup(store := dist.HashStore(), 0, 1)
    gloo = dist.ProcessGroupGloo(store, 0, 1)
    group._register_backend(torch.device("cpu"), dist.ProcessGroup.BackendType.GLOO, gloo)
    group._set_group_name("lone")
    dist.distributed_c10d._register_process_group("lone", group)
    return group


def _product() -> Iterator[Sample]:
    group = {"hcom": _lone_group().group_name, "world_size": 1}
    usual = sample("halves", self=normal(6, 256), x2=normal(256, 5), **group).on("950")
    yield from (usual, usual.in_type(float16))
    yield usual.but("a transposed weight", x2=normal(5, 256).T, output_dtype=torch.bfloat16)
    yield usual.but("a bias of zeros", bias=0 * normal(5))
    yield usual.but("no rows", self=normal(0, 256))
    int8 = usual.but(
        "int8",
        self=codes(6, 256),
        x2=codes(256, 5),
        x1_scale=positive(6, 1),
        x2_scale=positive(1, 5) / 1024,
        comm_mode="aiv",
    )
    yield int8
    yield int8.but("to float16", x1_scale=..., output_dtype=float16)
    packed = int8.x2_scale.half().float().view(torch.int32).long()
    yield int8.but("a packed scale", x1_scale=..., x2_scale=packed)
    yield usual.in_type(float32).limited("must be float16, bfloat16 or int8").on("a2")
    yield usual.limited("transposed", self=normal(256, 6).T).on("a2")
    yield usual.limited("256 to 65534", self=normal(6, 255), x2=normal(255, 5)).on("a2")
    yield int8.limited("needs comm_mode 'aiv'", comm_mode=...).on("a2")
    yield usual.limited("world_size must be 2, 4 or 8").on("a2")
    yield usual.limited("world_size must be 2, 4, 8, 16 or 32").on("a3")
    yield usual.refused("self has shape (1, 6, 256)", self=normal(1, 6, 256))
    yield usual.refused("x2 has shape (5, 256)", x2=normal(5, 256))
    yield usual.refused("x2 is float16", x2=usual.x2.half())
    yield usual.refused("world_size is 0", world_size=0)
    yield usual.refused("comm_mode is 'ccu'", comm_mode="ccu")
    yield usual.refused("bias has shape (6,)", bias=normal(6))
    yield usual.refused("x2_scale is given", x2_scale=positive(1, 5))
    yield usual.refused("output_dtype is float16", output_dtype=float16)
    yield int8.refused("output_dtype is float32", output_dtype=float32)
    yield int8.refused("x2_scale is missing", x2_scale=...)
    yield int8.refused("x1_scale has shape (6,)", x1_scale=positive(6))
    yield int8.refused("x2_scale is bfloat16", x2_scale=normal(1, 5))
    yield usual.refused_by_value("hcom is 'no such group'", hcom=NO_GROUP)
    yield usual.refused_by_value("world_size is 2; it must be 1", world_size=2)
    yield usual.refused_by_value("bias is not all zeros", bias=normal(5))


def _mm_reduce_scatter() -> Iterator[Sample]:
    yield from (samples := list(_product()))
    yield samples[0].refused("self has 6 rows", world_size=4)
    yield samples[0].refused("reduce_op is not implemented", reduce_op="max")


def _all_gather_mm() -> Iterator[Sample]:
    yield from (samples := list(_product()))
    yield samples[0].but("only the product", gather_output=False)


def _choices(tokens: int, choices: int, experts: int) -> torch.Tensor:
    return torch.stack([shuffled(experts)[:choices] for _ in range(tokens)])


def _routes() -> Sample:
    return sample(
        "three choices",
        expert_ids=_choices(5, 3, 6),
        group_ep=_lone_group().group_name,
        ep_world_size=1,
        ep_rank_id=0,
        moe_expert_num=6,
    ).on("a3")


def _variants_of_routes() -> Iterator[Sample]:
    """What both calls take, beginning with the usual one."""
    usual = _routes()
    first_three = torch.arange(5) < 3
    yield usual
    yield usual.but("some tokens", x_active_mask=first_three)
    yield usual.but("no active token", x_active_mask=torch.zeros(5, dtype=torch.bool))
    yield usual.but("some routes", x_active_mask=usual.expert_ids % 2 == 0)
    yield usual.but(
        "padding with any ids",
        x_active_mask=first_three,
        expert_ids=usual.expert_ids.masked_fill(~first_three[:, None], -1),
    )
    yield usual.but("room to spare", global_bs=7)
    yield usual.but("as vLLM asks", group_tp=usual.group_ep, tp_world_size=1, comm_alg="fullmesh")
    yield usual.but("no tokens", expert_ids=usual.expert_ids[:0])
    yield usual.limited("must be int32", expert_ids=usual.expert_ids.long())
    yield usual.limited("16 columns", expert_ids=_choices(2, 17, 20), moe_expert_num=20)
    yield usual.limited("256 rows", expert_ids=_choices(257, 1, 6)).on("a2")
    yield usual.limited("ep_world_size must be 2 to 8").on("a2")


def _refusals_of_routes(usual: Sample) -> Iterator[Sample]:
    ids = usual.expert_ids
    yield usual.limited("must be float32", expert_scales=normal(5, 3))
    yield usual.refused("expert_ids is float32", expert_ids=ids.float())
    yield usual.refused("expert_scales has shape (3, 5)", expert_scales=positive(3, 5))
    yield usual.refused("x_active_mask is int32", x_active_mask=ids)
    yield usual.refused("x_active_mask has shape (3,)", x_active_mask=ids[0] > 0)
    yield usual.refused("ep_world_size is 0", ep_world_size=0)
    yield usual.refused("ep_rank_id is 1", ep_rank_id=1)
    yield usual.refused("moe_expert_num is 6; it must be a multiple", ep_world_size=4)
    yield usual.refused("columns of expert_ids is 3", moe_expert_num=2)
    yield usual.refused("global_bs is 4", global_bs=4)
    yield usual.refused("global_bs is 11; it must be a multiple", ep_world_size=2, global_bs=11)
    yield usual.refused("tp_world_size is 2, which is not implemented", tp_world_size=2)
    yield usual.refused_by_value("group_ep is 'no such group'", group_ep=NO_GROUP)
    yield usual.refused_by_value("expert_ids holds 6", expert_ids=ids.masked_fill(ids == 5, 6))
    yield usual.refused_by_value("holds 4 twice in row 0", expert_ids=torch.full_like(ids, 4))
    yield usual.refused_by_value("True after False", x_active_mask=torch.arange(5) != 2)


def _with(routes: Sample, **more: object) -> Sample:
    return Sample(routes.label, routes.arguments | more, routes.fate, routes.product)


def _dispatch() -> Iterator[Sample]:
    usual, *others = (
        _with(routes, x=normal(len(routes.expert_ids), 8)) for routes in _variants_of_routes()
    )
    yield from (usual, usual.in_type(float16), *others)
    yield usual.but("int8 rows", quant_mode=2, global_bs=6)
    yield usual.but("cumulative ends", expert_token_nums_type=0)
    yield usual.but("weights", expert_scales=positive(5, 3))
    yield usual.limited("x must be float16 or bfloat16", x=normal(5, 8, dtype=float32))
    yield from _refusals_of_routes(usual)
    yield usual.refused("x has shape (4, 8)", x=normal(4, 8))
    yield usual.refused("quant_mode is 1, which is not implemented", quant_mode=1)
    yield usual.refused("expert_token_nums_type is 2", expert_token_nums_type=2)
    yield usual.refused_by_value("ep_world_size is 2; it must be 1", ep_world_size=2)


def _dispatched(routes: Sample) -> Sample:
    """Adds what the reference's dispatch gives for these routes, and the experts' rows."""
    arrays = {name: for_reference(value) for name, value in routes.arguments.items()}
    x = for_reference(normal(len(routes.expert_ids), 8))
    rows, _, assist, _, ends, _, _ = reference.npu_moe_distribute_dispatch_v2(x, **arrays)
    return _with(
        routes,
        expand_x=normal(*rows.exact.shape),
        assist_info_for_combine=torch.from_numpy(assist.exact).int(),
        ep_send_counts=torch.from_numpy(ends.exact).int(),
        expert_scales=positive(*routes.expert_ids.shape),
    )


def _combine() -> Iterator[Sample]:
    usual, *others = map(_dispatched, _variants_of_routes())
    yield from (usual, usual.but("float16", expand_x=usual.expand_x.half()), *others)
    yield usual.but("a shared expert", shared_expert_x=normal(5, 8))
    yield usual.but("all results", tp_send_counts=int32(), expand_scales=positive(15))
    yield usual.limited("expand_x must be float16 or bfloat16", expand_x=usual.expand_x.float())
    yield from _refusals_of_routes(usual)
    yield usual.refused("expand_x has shape (14, 8)", expand_x=normal(14, 8))
    yield usual.refused("shared_expert_x has shape (8,)", shared_expert_x=normal(8))
    yield usual.refused("assist_info_for_combine has shape", assist_info_for_combine=shuffled(15))
    yield usual.refused("ep_send_counts is int64", ep_send_counts=usual.ep_send_counts.long())
    yield usual.refused("expand_scales has shape (5, 3)", expand_scales=positive(5, 3))
    yield usual.refused_by_value("ep_send_counts falls", ep_send_counts=int32(3, 2, 4, 5, 9, 15))
    yield usual.refused_by_value("covers 16 rows", ep_send_counts=int32(1, 2, 4, 5, 9, 16))
    yield usual.refused_by_value("of one dispatch", expert_ids=usual.expert_ids.roll(1, 0))
    yield usual.refused_by_value("of one dispatch", x_active_mask=torch.arange(5) < 3)


RECORDS = [
    CallRecord(
        "npu_mm_reduce_scatter_base",
        reference.npu_mm_reduce_scatter_base,
        SUMMED,
        _mm_reduce_scatter,
        only_checked="hcom world_size bias",
        one_more_sample={"hcom": NO_GROUP, "reduce_op": "max"},
    ),
    CallRecord(
        "npu_all_gather_base_mm",
        reference.npu_all_gather_base_mm,
        SUMMED,
        _all_gather_mm,
        only_checked="hcom world_size bias",
        one_more_sample={"hcom": NO_GROUP},
    ),
    CallRecord(
        "npu_moe_distribute_dispatch_v2",
        reference.npu_moe_distribute_dispatch_v2,
        ELEMENTWISE,
        _dispatch,
        only_checked="group_ep ep_world_size ep_rank_id",
        one_more_sample={"group_ep": NO_GROUP},
    ),
    CallRecord(
        "npu_moe_distribute_combine_v2",
        reference.npu_moe_distribute_combine_v2,
        ELEMENTWISE,
        _combine,
        only_checked="expert_ids assist_info_for_combine ep_send_counts x_active_mask group_ep "
        "ep_world_size ep_rank_id moe_expert_num tp_world_size global_bs",
        one_more_sample={"group_ep": NO_GROUP},
    ),
]
