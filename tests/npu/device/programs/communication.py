"""Two ranks check that sends, receives and collectives behave alike.

Its arguments are the file through which they meet, and the name of a scenario.
"""

import functools
import os
import sys
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed.distributed_c10d import _coalescing_manager
from torch.testing import assert_close

RANK = int(os.environ["RANK"])
PEER = 1 - RANK
Op = dist.ReduceOp


def full(value, dtype=torch.float32):
    return torch.full((4,), value, dtype=dtype, device="npu")


# Each starts a work on both ranks, after which rank 0's tensor holds the number beside it.
STARTS = [
    (lambda x: dist.isend(x, 0) if RANK else dist.irecv(x, 1), 2),
    (lambda x: dist.isend(x, 0) if RANK else dist.irecv(x), 2),
    (lambda x: dist.irecv(x, 0) if RANK else dist.isend(x, 1), 1),
    (lambda x: dist.all_reduce(x, async_op=True), 3),
    (lambda x: dist.broadcast(x, 1, async_op=True), 2),
]


def poll(work):
    while not work.is_completed():
        time.sleep(0.01)


ENDINGS = [
    lambda works: torch.npu.synchronize(works.clear()),
    lambda works: torch.accelerator.synchronize(),
    lambda works: (works.clear(), dist.barrier()),
    lambda works: poll(works[0]),
    lambda works: (works[0].wait(), works[0].wait()),
    lambda works: works[0].get_future().wait(),
]


def every_way_to_wait(host):
    for start, expected in STARTS:
        for end in ENDINGS:
            x = full(RANK + 1)
            if RANK == 0:
                works = [start(x)]
                assert not works[0].is_completed()
                with pytest.raises(RuntimeError, match="timed out"):
                    works[0].wait(timedelta(milliseconds=1))
            dist.barrier(host)
            if RANK == 1:
                time.sleep(0.03)
                works = [start(x)]
            end(works)
            assert RANK == 1 or x.tolist() == [expected] * 4


def transfers_keep_their_order():
    """Slices of one buffer do not wait for each other, and a send waits for what it forwards."""
    buffer = torch.stack([full(RANK), full(-1)])
    ring = [dist.P2POp(dist.irecv, buffer[1], PEER), dist.P2POp(dist.isend, buffer[0], PEER)]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    assert buffer[1].tolist() == [PEER] * 4

    echo = full(0)
    if RANK == 0:
        dist.irecv(echo, 1)
        dist.isend(echo, 1).wait()
    else:
        time.sleep(0.1)
        dist.send(full(7), 0)
        assert dist.recv(echo) == 0
    assert echo.tolist() == [7] * 4
    if RANK == 0:
        first, second = (dist.irecv(full(0), 1, tag=tag) for tag in (1, 2))
        second.wait()
        dist.send(echo, 1)
        first.wait()
    else:
        dist.send(echo, 0, tag=2)
        dist.recv(echo, 0)
        dist.send(echo, 0, tag=1)
    for peer in (RANK, 2):
        with pytest.raises(ValueError, match="rank"):
            dist.group.WORLD.send([echo], peer, 0)


def layouts():
    def matrix(rank=RANK):
        """Only the strides differ between ranks."""
        values = torch.arange(4.0, device="npu").view(2, 2) + 10 * rank
        return values.T.contiguous().T if rank == RANK == 0 else values

    def check(x, collective, expected):
        collective(x)
        assert_close(x, expected)

    both, new = [matrix(0), matrix(1)], functools.partial(torch.empty, device="npu")
    total = both[0] + both[1]
    calls = [
        lambda: check(matrix(), dist.all_reduce, total),
        lambda: check(matrix(), lambda x: dist.reduce(x, 0), both[1] if RANK else total),
        lambda: check(matrix(), lambda x: dist.broadcast(x, 1), both[1]),
        lambda: check(matrix(), lambda x: (dist.send if RANK else dist.recv)(x, PEER), both[1]),
        lambda: check(matrix(), lambda x: (dist.recv if RANK else dist.send)(x, PEER), both[0]),
        lambda: check(matrix(), lambda x: dist.scatter(x, both if RANK else None, 1), both[RANK]),
        lambda: check(matrix(), lambda x: dist.reduce_scatter(x, both), 2 * both[RANK]),
        lambda: check([new(2, 2), new(2, 2)], lambda x: dist.all_gather(x, matrix()), both),
        lambda: dist.gather(matrix(), [new(2, 2), new(2, 2)] if RANK else None, 1),
        lambda: check(
            new(4, 2), lambda x: dist.all_gather_into_tensor(x, matrix()), torch.cat(both)
        ),
        lambda: check(new(2), lambda x: dist.reduce_scatter_tensor(x, matrix()), total[RANK]),
        lambda: check(
            new(2, 2), lambda x: dist.all_to_all_single(x, matrix()), torch.stack(both)[:, RANK]
        ),
    ]
    for call in calls if RANK == 0 else ():
        with pytest.raises(RuntimeError, match=r"strides \(1, 2\).*must be contiguous"):
            call()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FOOTHILL_NPU_LIMITS", "off")
        for call in calls:
            call()

    # These are within the limits.
    check([new(2, 2).T, new(2, 2).T], lambda x: dist.all_gather(x, both[RANK].contiguous()), both)
    image = torch.arange(24.0, device="npu").view(1, 3, 4, 2).permute(0, 3, 1, 2)
    check(image, dist.all_reduce, 2 * image)
    with pytest.raises(RuntimeError, match="some order of their dimensions"):
        dist.all_gather(list(new(2, 2).T), new(2))


def types_and_reductions():
    for dtype, mine, op, expected in [
        (torch.int16, 300 + RANK, Op.SUM, 601),
        (torch.int16, -300 - RANK, Op.MIN, -301),
        (torch.uint8, 200 + 2 * RANK, Op.AVG, 201),
        (torch.bool, RANK, Op.SUM, True),
        (torch.bool, RANK, Op.PRODUCT, False),
        (torch.float32, RANK + 1, dist._make_nccl_premul_sum(0.5 + RANK), 3.5),
        (torch.bfloat16, RANK + 1, dist._make_nccl_premul_sum(full(2, torch.bfloat16)[:1]), 6),
    ]:
        dist.reduce_scatter_tensor(part := full(0, dtype)[:2], x := full(mine, dtype), op)
        dist.all_reduce(x, op)
        assert_close((x, part), (full(expected, dtype), full(expected, dtype)[:2]))
    with pytest.raises(TypeError, match="floating"):
        dist.all_reduce(full(1, torch.int32), dist._make_nccl_premul_sum(0.5))

    x = full(-1 - RANK, torch.int16)
    dist.all_gather(gathered := [x.clone(), x.clone()], x)
    dist.all_to_all_single(exchanged := x.clone(), x)
    dist.scatter(x, gathered[::-1] if RANK == 0 else None)
    assert (exchanged.tolist(), x.tolist()) == ([-1, -1, -2, -2], [RANK - 2] * 4)
    with pytest.raises(TypeError, match="same dtype"):
        dist.group.WORLD.alltoall_base(x, x.half(), [], [])


def coalescing():
    for async_ops in (False, True):
        x, y, device = full(RANK + 1), full(0), torch.device("npu")
        time.sleep(0.05 * RANK)
        with _coalescing_manager(device=device, async_ops=async_ops) as batch:
            dist.all_reduce(x)
            dist.all_reduce(y)
        batch.wait()
        time.sleep(0.05 * RANK)
        with _coalescing_manager(device=device, async_ops=async_ops) as batch:
            dist.isend(x, PEER)
            dist.irecv(y, PEER)
        batch.wait()
        assert y.tolist() == [3] * 4


def a_receive_that_nothing_matches():
    """It may outlast the group's timeout, and goes with its group."""
    group = dist.new_group(timeout=timedelta(seconds=30))
    group._get_backend(torch.device("npu"))._set_default_timeout(timedelta(milliseconds=50))
    work = dist.irecv(full(0), PEER, group)
    time.sleep(0.2)
    assert not work.is_completed()
    with pytest.raises(RuntimeError, match="timed out after 50 ms"):
        torch.npu.synchronize()
    dist.all_reduce(full(0))
    dist.destroy_process_group(group)
    dist.barrier()


def alike():
    every_way_to_wait(dist.new_group(backend="gloo"))
    transfers_keep_their_order()
    layouts()
    types_and_reductions()
    coalescing()
    a_receive_that_nothing_matches()
    # Rank 1 exits with a send that it has dropped, and a receive that nothing will match.
    if RANK == 1:
        dist.isend(full(5).repeat(2**20), 0)
        dist.irecv(full(0), 0)
        dist.destroy_process_group()
    else:
        time.sleep(0.5)
        dist.recv(x := full(0).repeat(2**20), 1)
        assert x.unique().tolist() == [5]


def lost_peer():
    if RANK == 0:
        dist.irecv(full(0), 1)
    dist.barrier(dist.new_group(backend="gloo"))
    if RANK == 1:
        os._exit(0)
    with pytest.raises(RuntimeError, match="peer"):
        torch.npu.synchronize()
    for start, _ in STARTS[:1] + STARTS[2:]:
        start(full(1))
        with pytest.raises(RuntimeError, match="peer"):
            torch.npu.synchronize()
        torch.npu.synchronize()  # each failure is raised once

        poll(work := start(full(1)))
        for _ in range(2):
            with pytest.raises(RuntimeError, match="peer"):
                work.wait()
        torch.npu.synchronize()
    poll(dist.irecv(full(1), 1))
    print("every error was raised")


torch.npu.set_device(RANK)
dist.init_process_group("hccl", f"file://{sys.argv[1]}", timedelta(seconds=60), 2, RANK)
{"alike": alike, "lost_peer": lost_peer}[sys.argv[2]]()
