"""Ranks make the torch_npu calls that communicate, and each compares with a dense formula.

Its arguments are the file through which they meet, and their number. They are forked from this
process. Under `foothill npu` they use hccl, and otherwise gloo and host tensors.
"""

import contextlib
import os
import sys
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.multiprocessing import start_processes
from torch.testing import assert_close

import foothill

torch_npu = foothill.torch.install_npu()
DEVICE = "npu" if hasattr(torch, "npu") else "cpu"
RANKS, LOCAL_EXPERTS, CHOICES, WIDTH = int(sys.argv[2]), 2, 3, 16
EXPERTS = RANKS * LOCAL_EXPERTS


def name_of(group):
    if DEVICE == "cpu":
        return group.group_name
    return group._get_backend(torch.device("npu")).get_hccl_comm_name(dist.get_rank(group))


def drawn(seed, *shape):
    """The same on every rank."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def batch_of(rank, tokens=5, seed=0):
    """A rank's tokens, their experts and their weights."""
    seed += 10 * rank
    ids = drawn(seed, tokens, EXPERTS).topk(CHOICES).indices.int()
    return drawn(seed + 1, tokens, WIDTH).bfloat16(), ids, drawn(seed + 2, tokens, CHOICES)


def place(group=None):
    group = group or dist.group.WORLD
    ranks = {"ep_world_size": group.size(), "ep_rank_id": group.rank()}
    return {"group_ep": name_of(group), "moe_expert_num": EXPERTS, **ranks}


def layer(x, ids, weights, quant_mode=0, **options):
    """Expert e multiplies by 2 ** e, which is exact. It reads no value on the host."""
    options = place() | options
    rows, scales, assist, ends, counts, *_ = torch_npu.npu_moe_distribute_dispatch_v2(
        x, ids, quant_mode=quant_mode, expert_token_nums_type=0, expert_scales=weights, **options
    )
    experts = torch.searchsorted(ends, torch.arange(len(rows), device=DEVICE), right=True)
    rows = rows * scales[:, None] if quant_mode else rows
    rows = (rows * 2.0 ** (experts + dist.get_rank() * LOCAL_EXPERTS)[:, None]).bfloat16()
    return torch_npu.npu_moe_distribute_combine_v2(rows, ids, assist, counts, weights, **options)


def dense(x, ids, weights):
    return (x.double() * (weights.double() * 2.0**ids).sum(1, keepdim=True)).bfloat16()


def on_device(tensors):
    return [tensor.to(DEVICE) for tensor in tensors]


def rows_arrive_by_expert_then_rank_then_token(rank):
    x, ids, weights = on_device(batch_of(rank))
    rows, _, _, counts, ends, _, row_weights = torch_npu.npu_moe_distribute_dispatch_v2(
        x, ids, expert_scales=weights, **place()
    )
    mine = range(rank * LOCAL_EXPERTS, (rank + 1) * LOCAL_EXPERTS)
    runs = [
        (x[(ids == expert).any(1)], weights[ids == expert])
        for expert in mine
        for x, ids, weights in map(batch_of, range(RANKS))
    ]
    lengths = torch.tensor([len(run) for run, _ in runs])
    assert rows.shape == (5 * RANKS * LOCAL_EXPERTS, WIDTH)
    assert ends.tolist() == lengths.cumsum(0).tolist() + [0] * (2 * 5 * RANKS * 3 * (RANKS // 8))
    assert counts.tolist() == lengths.view(LOCAL_EXPERTS, RANKS).sum(1).tolist()
    for result, parts in zip((rows, row_weights), zip(*runs, strict=True), strict=True):
        assert torch.equal(result[: lengths.sum()].cpu(), torch.cat(parts))


def a_layer_follows_the_dense_one(rank):
    batch = batch_of(rank)
    assert_close(layer(*on_device(batch)).cpu(), dense(*batch))

    # With a largest value of 127, int8 holds these rows exactly.
    x, ids, weights = batch
    x = (20 * x).round().index_fill(1, torch.tensor(0), 127) * 2.0 ** torch.arange(5)[:, None]
    found = layer(*on_device([x.bfloat16(), ids, weights]), quant_mode=2)
    assert_close(found.cpu(), dense(x, ids, weights))

    uneven = batch_of(rank, tokens=4 * rank)
    found = layer(*on_device(uneven), global_bs=4 * (RANKS - 1) * RANKS)
    assert_close(found.cpu(), dense(*uneven))

    x, ids, weights = batch
    for mask in (torch.arange(5) < 3 * rank, ids < LOCAL_EXPERTS):
        found = layer(*on_device(batch), x_active_mask=mask.to(DEVICE))
        assert_close(found.cpu(), dense(x, ids, weights * mask.view(5, -1)))


def every_rank_hears_of_bad_values_and_disagreements(rank):
    """The last rank is the odd one. The group goes on working after each."""
    odd, batch = rank == RANKS - 1, batch_of(rank)
    x, ids, weights = on_device(batch)
    usual = {"x": x, "ids": ids, "weights": weights}
    for changes, words in [
        ({"ids": ids + EXPERTS}, "expert_ids holds"),
        ({"ids": ids * 0}, "0 twice in row 0"),
        ({"ep_rank_id": 0}, f"ep_rank_id is 0; it must be {RANKS - 1}"),
        ({"x": x.half()}, "disagree: the type of x is"),
        ({"x": x[:, :8]}, "disagree: the width of x is"),
        ({"quant_mode": 2}, "disagree: quant_mode is"),
        ({"moe_expert_num": 2 * EXPERTS}, "disagree: moe_expert_num is"),
        ({name: tensor[:4] for name, tensor in usual.items()}, "disagree: global_bs"),
    ]:
        with pytest.raises(foothill.AclError, match=words):
            layer(**usual | (changes if odd else {}))

    rows, _, assist, _, counts, *_ = torch_npu.npu_moe_distribute_dispatch_v2(
        x, ids, expert_scales=weights, **place()
    )
    returning = {"expand_x": rows, "expert_ids": ids, "expert_scales": weights}
    returning |= {"assist_info_for_combine": assist, "ep_send_counts": counts, **place()}
    for changes in [
        {"expert_ids": ids.flip(1)},
        {"assist_info_for_combine": assist + 1},
        {"ep_send_counts": counts * 0},
    ]:
        with pytest.raises(foothill.AclError, match="must be of one dispatch"):
            torch_npu.npu_moe_distribute_combine_v2(**returning | (changes if odd else {}))
    with pytest.raises(foothill.AclError, match="disagree: the call is"):
        torch_npu.npu_moe_distribute_combine_v2(**returning) if odd else layer(**usual)
    assert_close(layer(**usual).cpu(), dense(*batch))


def products_follow_the_dense_ones(rank):
    """A layer's two products: one is split by its terms, and the other by its columns."""
    group = name_of(dist.group.WORLD), RANKS
    shapes = (2 * RANKS, 256 * RANKS), (256 * RANKS, 3 * RANKS)
    x, weight = ((30 * drawn(seed, *shapes[seed])).clamp(-127, 127).round() for seed in (0, 1))
    rows, columns = drawn(2, 2 * RANKS, 1), drawn(3, 1, 3 * RANKS)
    for dtype in (torch.bfloat16, torch.int8):
        is_scaled = dtype == torch.int8
        whole = (x.double() @ weight.double() * (rows * columns if is_scaled else 1)).bfloat16()

        def call(function, x, weight, rows, columns, dtype=dtype, is_scaled=is_scaled):
            operands = on_device([x.to(dtype).contiguous(), weight.to(dtype)])
            scales = {"x1_scale": rows.to(DEVICE), "x2_scale": columns.to(DEVICE)}
            return function(*operands, *group, comm_mode="aiv", **scales if is_scaled else {})

        def mine(tensor, dim):
            return tensor.chunk(RANKS, dim)[rank]

        y = call(torch_npu.npu_mm_reduce_scatter_base, mine(x, 1), mine(weight, 0), rows, columns)
        assert_close(y.cpu(), mine(whole, 0))
        parts = mine(x, 0), mine(weight, 1), mine(rows, 0), mine(columns, 1)
        y, gathered = call(torch_npu.npu_all_gather_base_mm, *parts)
        assert_close((y.cpu(), gathered.cpu()), (mine(whole, 1), x.to(dtype)))

    x, weight = on_device([x.bfloat16(), weight.bfloat16()])
    odd = rank == RANKS - 1
    for function in (torch_npu.npu_mm_reduce_scatter_base, torch_npu.npu_all_gather_base_mm):
        with pytest.raises(foothill.AclError, match="disagree: the shape of"):
            function(x[:RANKS] if odd else x, weight, *group)
        with pytest.raises(foothill.AclError, match="bias is not all zeros"):
            function(x, weight, *group, bias=weight[0] * odd)


def names_tell_groups_apart(rank):
    world, other, host = dist.group.WORLD, dist.new_group(), dist.new_group(backend="gloo")
    dist.all_gather_object(names := [None] * RANKS, (name_of(world), name_of(other)), host)
    assert len(set(names)) == 1
    assert len(set(names[0])) == 2
    assert not hasattr(host._get_backend(torch.device("cpu")), "get_hccl_comm_name")
    with pytest.raises(foothill.AclError, match="group_ep names a group that has no back end"):
        layer(*on_device(batch_of(rank)), group_ep=host.group_name)


def a_call_is_one_step_for_the_race_detector(rank):
    (x, ids, _), side = on_device(batch_of(rank)), torch.npu.Stream()
    x, name = x * 2, "npu_moe_distribute_dispatch_v2"
    with torch.npu.stream(side):
        with pytest.raises(RuntimeError, match=f"(?s)two streams race.*{name} reads"):
            torch_npu.npu_moe_distribute_dispatch_v2(x, ids, **place())
        side.wait_stream(torch.npu.default_stream())
        rows, *_ = torch_npu.npu_moe_distribute_dispatch_v2(x, ids, **place())
        rows.sum()
    # Another call in the same group does not order the two streams.
    torch_npu.npu_moe_distribute_dispatch_v2(x, ids, **place())
    with pytest.raises(RuntimeError, match=f"(?s)two streams race.*{name} writes"):
        rows.sum()
    torch.npu.synchronize()


def a_graph_communicates_at_each_replay(rank):
    batch, graph = on_device(batch_of(rank)), torch.npu.NPUGraph()
    # Only a capture that sends nothing can be made by the ranks in turn.
    for turn in range(RANKS):
        if rank == turn:
            with torch.npu.graph(graph):
                out = layer(*batch)
        dist.barrier()
    for seed in (100, 200):
        for tensor, values in zip(batch, new := batch_of(rank, seed=seed), strict=True):
            tensor.copy_(values)
        graph.replay()
        assert_close(out.cpu(), dense(*new))


def a_plain_collective_does_not_match_a_call(rank):
    group, batch = dist.new_group(), on_device(batch_of(rank))
    with pytest.raises(RuntimeError, match=r"(?s)ranks disagree.*a torch_npu call, at .*ranks\.py"):
        dist.all_reduce(batch[2], group=group) if rank else layer(*batch, **place(group))
    with contextlib.suppress(RuntimeError):  # the group's failure may be raised here again
        torch.npu.synchronize()


def a_rank_that_is_refused_and_exits_ends_the_others_wait(rank):
    x, ids, weights = on_device(batch_of(rank))
    with pytest.raises(RuntimeError, match="x has shape" if rank else "(?i)connection|peer"):
        layer(x[0] if rank else x, ids, weights)


ANYWHERE = [
    rows_arrive_by_expert_then_rank_then_token,
    a_layer_follows_the_dense_one,
    every_rank_hears_of_bad_values_and_disagreements,
    products_follow_the_dense_ones,
]
ON_THE_DEVICE = [
    names_tell_groups_apart,
    a_call_is_one_step_for_the_race_detector,
    a_graph_communicates_at_each_replay,
    a_plain_collective_does_not_match_a_call,
]


def main(rank):
    if DEVICE == "npu":
        torch.npu.set_device(rank)
    backend = "hccl" if DEVICE == "npu" else "gloo"
    dist.init_process_group(backend, f"file://{sys.argv[1]}", timedelta(seconds=60), RANKS, rank)
    for scenario in ANYWHERE + ON_THE_DEVICE * (DEVICE == "npu"):
        scenario(rank)
        dist.barrier()
    a_rank_that_is_refused_and_exits_ends_the_others_wait(rank)


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
start_processes(main, nprocs=RANKS, start_method="fork")
