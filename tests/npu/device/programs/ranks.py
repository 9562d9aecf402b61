"""Each rank checks hccl's collectives, and that training in parallel matches one process.

Its argument is the file through which the ranks meet.
"""

import copy
import os
import sys
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.distributed.tensor import rand as sharded_rand
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.testing import assert_close

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
PEER = (RANK + 1) % SIZE
Op = dist.ReduceOp


def data_of(rank):
    return torch.arange(2.0 * SIZE, device="npu") * (rank + 1) - rank


def check_reductions(everyone):
    expected = {
        Op.SUM: everyone.sum(0),
        Op.AVG: everyone.mean(0),
        Op.MAX: everyone.amax(0),
        Op.MIN: everyone.amin(0),
        Op.PRODUCT: everyone.prod(0),
    }
    for op, whole in expected.items():
        mine, share = data_of(RANK), whole.chunk(SIZE)[RANK]
        dist.reduce_scatter_tensor(out := mine.new_empty(2), mine, op)
        assert_close(out, share)
        dist.reduce_scatter(out := mine.new_empty(2), list(mine.chunk(SIZE)), op)
        assert_close((out, mine), (share, data_of(RANK)))
        dist.reduce(at_root := mine.clone(), 0, op)
        assert RANK != 0 or torch.equal(at_root, whole)
        (result,) = dist.all_reduce(mine, op, async_op=True).get_future().wait()
        assert_close((mine, result), (whole, whole))

    mine = data_of(RANK).bfloat16()
    assert_close(
        functional.all_reduce(mine, "avg", dist.group.WORLD) + 0, everyone.mean(0).to(mine)
    )
    pair = functional.reduce_scatter_tensor_coalesced(
        [mine, -mine], "max", [0, 0], dist.group.WORLD
    )
    assert_close(pair[1] + 0, -everyone.amin(0).chunk(SIZE)[RANK].to(mine))


def check_movements(everyone):
    mine = data_of(RANK)
    for shape in (everyone.shape, everyone.numel()):
        dist.all_gather_into_tensor(out := mine.new_empty(shape), mine)
        assert_close(out.view_as(everyone), everyone)
    pair = functional.all_gather_into_tensor_coalesced([mine, mine[:1].long()], dist.group.WORLD)
    assert_close([each + 0 for each in pair], [everyone.flatten(), everyone[:, 0].long()])
    dist.all_gather(list(out := torch.empty_like(everyone)), mine)
    assert_close(out, everyone)
    uneven = [mine.new_empty(rank + 1) for rank in range(SIZE)]
    dist.all_gather(uneven, mine[: RANK + 1])
    assert_close(uneven, [everyone[rank, : rank + 1] for rank in range(SIZE)])

    transposed = everyone.chunk(SIZE, 1)[RANK]
    dist.all_to_all_single(out := torch.empty_like(mine), mine)
    assert_close(out, transposed.flatten())
    dist.all_to_all(list(out := mine.new_empty(SIZE, 2)), list(mine.chunk(SIZE)))
    assert_close(out, transposed)

    dist.broadcast(out := mine.clone(), 1)
    assert_close(out, everyone[1])
    dist.scatter(out, list(everyone) if RANK == 0 else None)
    assert_close(out, mine)
    dist.gather(mine, list(gathered := torch.zeros_like(everyone)) if RANK == 0 else None)
    assert RANK != 0 or torch.equal(gathered, everyone)
    ring = [dist.P2POp(dist.isend, mine, (RANK - 1) % SIZE), dist.P2POp(dist.irecv, out, PEER)]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    assert_close(out, everyone[PEER])
    dist.all_gather_object(objects := [None] * SIZE, {"rank": RANK})
    assert objects == [{"rank": rank} for rank in range(SIZE)]


def check_groups():
    """Rank 0 goes on to the other group's barrier while its all-reduce is still waiting."""
    host, ones = dist.new_group(backend="gloo"), torch.ones(1, device="npu")
    if RANK == 0:
        work = dist.all_reduce(ones, async_op=True)
        assert not work.is_completed()
    dist.all_reduce(count := torch.ones(1), group=host)
    if RANK != 0:
        work = dist.all_reduce(ones, async_op=True)
    work.wait(timedelta(minutes=1))
    assert ones.item() == count.item() == SIZE

    with pytest.raises(RuntimeError, match=r"No backend type.*cpu"):
        dist.all_reduce(count)
    with pytest.raises(RuntimeError, match=r"No backend type.*npu"):
        dist.all_reduce(ones, group=host)
    for collective in (dist.reduce_scatter_tensor, dist.all_gather_into_tensor):
        with pytest.raises(ValueError, match="elements"):
            collective(ones, ones.clone())
    with pytest.raises(RuntimeError, match="same device"):
        dist.all_gather_into_tensor(torch.ones(SIZE), ones)


def train(model, batches):
    """With SGD, since Adam would hide a gradient that was summed and not averaged."""
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for batch in batches:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    weights = model.state_dict().values()
    return [each.full_tensor() if isinstance(each, DTensor) else each for each in weights]


def check_training():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(5, 4 * SIZE), nn.Tanh(), nn.Linear(4 * SIZE, 3))
    batches = torch.randn(3, 2 * SIZE, 5)
    expected = [each.npu() for each in train(copy.deepcopy(model), batches)]
    model, batches = model.npu(), batches.npu()
    mine, mesh = batches.chunk(SIZE, 1)[RANK], init_device_mesh("npu", (SIZE,))

    replicated = nn.parallel.DistributedDataParallel(copy.deepcopy(model), device_ids=[RANK])
    assert_close(train(replicated, mine), expected)
    sharded = copy.deepcopy(model)
    for module in (sharded[0], sharded):
        fully_shard(module)
    assert_close(train(sharded, mine), expected)
    assert_close(train(FullyShardedDataParallel(copy.deepcopy(model)), mine), expected)
    plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
    assert_close(train(parallelize_module(model, mesh, plan), batches), expected)

    for placement, distinct in [(Shard(0), SIZE), (Replicate(), 1)]:
        local = sharded_rand(8 * SIZE, device_mesh=mesh, placements=[placement]).to_local()
        dist.all_gather_object(drawn := [None] * SIZE, tuple(local.tolist()))
        assert len(set(drawn)) == distinct


torch.npu.set_device(RANK)
dist.init_process_group("hccl", f"file://{sys.argv[1]}", timedelta(minutes=3), SIZE, RANK)
assert dist.get_backend() == "hccl"
everyone = torch.stack([data_of(rank) for rank in range(SIZE)])
check_reductions(everyone)
check_movements(everyone)
check_groups()
check_training()
dist.barrier()
dist.destroy_process_group()
print(f"rank {RANK} passed")
