"""Three ranks meet the faults of collectives, and capture some. They are forked from this process.

Its argument is the file through which they meet.
"""

import contextlib
import os
import sys
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import torch_npu
from torch.multiprocessing import start_processes

import foothill

RANKS, Op = 3, dist.ReduceOp


def ones(count=4, dtype=torch.float32):
    return torch.ones(count, dtype=dtype, device="npu")


def races(rank):
    x, side = ones(), torch.npu.Stream()
    work = dist.all_reduce(x, async_op=True)
    with pytest.raises(RuntimeError, match=r"(?s)collective may still.*all_reduce writes.*wait"):
        x.sum()
    work.wait()
    with torch.npu.stream(side), pytest.raises(RuntimeError, match="collective may still"):
        x.sum()
    assert x.tolist() == [3] * 4

    future = dist.all_reduce(x, async_op=True).get_future()
    with pytest.raises(RuntimeError, match="collective may still"):
        x.sum()
    assert future.then(lambda done: done.value()[0] + 1).wait().tolist() == [10] * 4

    with torch.npu.stream(side):
        y = ones()
    with pytest.raises(RuntimeError, match="two streams race"):
        dist.all_reduce(y)
    # An input may be read meanwhile, and freed at once.
    work = dist.all_gather_into_tensor(gathered := ones(12), x, async_op=True)
    x.sum()
    del x
    ones(), work.wait()
    assert gathered.tolist() == [9] * 12


def limits(rank):
    expert = torch_npu.npu_format_cast(ones(512).view(2, 16, 16), 29)
    for call, words in [
        (lambda: dist.all_reduce(ones(dtype=torch.float64)), "float64 or uint64"),
        (lambda: dist.reduce(ones(dtype=torch.uint64), 0), "float64 or uint64"),
        (lambda: dist.reduce_scatter_tensor(ones(1, torch.float64), ones(3, torch.float64)), "64"),
        (lambda: dist.all_reduce(ones(dtype=torch.int32), Op.BOR), "BAND, BOR or BXOR"),
        (lambda: dist.broadcast(expert[1], 0), "FRACTAL_NZ at offset 256"),
    ]:
        with pytest.raises(RuntimeError, match=words):
            call()
    dist.broadcast(expert[0], 0), dist.broadcast(ones(dtype=torch.float64), 0)
    shares = [ones(size + 1, torch.float64) for size in range(RANKS)]
    dist.reduce_scatter(share := ones(rank + 1, torch.float64), shares)
    assert share.tolist() == [3] * (rank + 1)
    with foothill.product("950"):
        for dtype in (torch.float64, torch.uint64):
            dist.all_reduce(x := ones(dtype=dtype))
            assert x.tolist() == [3] * 4


def disagreements(rank):
    """The last rank is the odd one. Nobody exits, so only a report can end the others' waits."""
    odd = rank == RANKS - 1
    sizes = [2, 1, 3] if odd else [1, 2, 3]
    for call in [
        lambda group: dist.all_reduce(ones(4 + odd), group=group),
        lambda group: dist.all_reduce(ones(4, torch.int32 if odd else None), group=group),
        lambda group: dist.all_reduce(ones(), Op.MAX if odd else Op.SUM, group),
        lambda group: dist.barrier(group) if odd else dist.all_reduce(ones(), group=group),
        lambda group: (
            dist.all_reduce(ones(4 + odd), group=group, async_op=True).get_future().wait()
        ),
        lambda group: dist.all_to_all_single(ones(3), ones(3 + odd), None, [1 + odd, 1, 1], group),
        lambda group: dist.all_gather([*map(ones, sizes)], ones(sizes[rank]), group),
        lambda group: dist.reduce_scatter(ones(sizes[rank]), [*map(ones, sizes)], group=group),
    ]:
        for late in (0, RANKS - 1):
            group = dist.new_group()
            time.sleep(0.05 * (rank == late))
            with pytest.raises(RuntimeError, match=r"(?s)ranks disagree.*ranks\.py.*ranks\.py"):
                call(group)
            with contextlib.suppress(RuntimeError):  # a future's failure is raised here again
                torch.npu.synchronize()
            dist.barrier()

    group = dist.new_group([0, 1])
    if rank < 2:
        with pytest.raises(RuntimeError, match=r"(?s)ranks disagree.*send of 5"):
            dist.send(ones(5), 0, group) if rank else dist.recv(ones(), 1, group)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FOOTHILL_NPU_LIMITS", "off")
        dist.broadcast(ones(4, torch.int32 if odd else None), 0)


def graphs(rank):
    x, received, gathered, graph = ones(), ones(), ones(12), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        dist.all_reduce(y := x * 2)
        dist.all_gather_into_tensor(gathered, y + rank, async_op=True).wait()
        ring = [(dist.isend, x, (rank + 1) % RANKS), (dist.irecv, received, (rank - 1) % RANKS)]
        for work in dist.batch_isend_irecv([dist.P2POp(*transfer) for transfer in ring]):
            work.wait()
        total = gathered.sum() + received[0]
    for step in range(3):
        x.fill_(step + rank)
        graph.replay()
        assert total.item() == 12 * 2 * (3 * step + 3) + 12 + step + (rank - 1) % RANKS

    for call, words in [
        (lambda: dist.all_reduce(x, async_op=True), "has not been waited for"),
        (dist.barrier, "host cannot wait"),
    ]:
        with pytest.raises(RuntimeError, match=words), torch.npu.graph(torch.npu.NPUGraph()):
            call()


def main(rank):
    torch.npu.set_device(rank)
    dist.init_process_group("hccl", f"file://{sys.argv[1]}", timedelta(seconds=60), RANKS, rank)
    for scenario in (races, limits, graphs, disagreements):
        scenario(rank)
        dist.barrier()


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
start_processes(main, nprocs=RANKS, start_method="fork")
