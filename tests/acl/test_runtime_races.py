"""The search for races: that it misses none, and that queued work does not slow it."""

import itertools
import random
import sys

import pytest
from support import thorough

from foothill import acl
from foothill.acl.runtime import blocks, handles, hazards, queues
from foothill.acl.runtime.tasks import Task
from foothill.core.errors import AclError
from foothill.core.tensor import Spec, View

# No work here touches its memory, so any address outside the blocks will do.
OUTSIDE = 1 << 20


@pytest.fixture(autouse=True)
def runtime():
    assert acl.aclInit(None) == 0
    yield
    assert acl.aclFinalize() == 0


def new_streams(count):
    return [acl.aclrtCreateStream()[0] for _ in range(count)]


def order_after(stream, earlier):
    event, _ = acl.aclrtCreateEvent()
    assert acl.aclrtRecordEvent(event, earlier) == acl.aclrtStreamWaitEvent(stream, event) == 0


def view(address, shape, strides=(1,)):
    return View(Spec("x", "uint8", shape, strides), address, blocks.at(address) or "an array")


def admit(touched, stream, writes=True):
    reads_and_writes = ([], [touched]) if writes else ([touched], [])
    hazards.admit(Task("work", lambda: None, *reads_and_writes), stream)


def addresses(touched):
    axes = zip(touched.spec.shape, touched.spec.strides, strict=True)
    steps = [[index * stride for index in range(size)] for size, stride in axes]
    return {touched.address + sum(offsets) for offsets in itertools.product(*steps)}


@pytest.mark.parametrize("seed", range(thorough(60, 4)))
def test_exactly_the_races_are_refused(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr("foothill.acl.runtime.intervals._MOST_ENDS", 8)
    chance, streams, accepted = random.Random(seed), new_streams(3), []
    for _ in range(800):
        stream = chance.choice([*streams, None])
        if chance.random() < 0.05:
            order_after(chance.choice(streams), stream)
        if chance.random() < 0.01:
            assert acl.aclrtSynchronizeStream(stream) == 0
        shape = chance.choice([1, 1, 2]), chance.choice([1, 3, 9]), chance.choice([1, 2, 5, 40])
        strides = chance.choice([640, 333]), chance.choice([64, 64, -64, 50, 7, 0]), 1
        touched = view(OUTSIDE + chance.randrange(4000), shape, strides)
        used, writes = addresses(touched), chance.random() < 0.4
        queue = stream and handles.find("stream", stream, queues.Stream)
        clock = queue.now() if queue else {}
        if any(
            (writes or wrote) and ticket > max(other.synchronised, clock.get(other, 0))
            for old, wrote, other, ticket in accepted
            if not used.isdisjoint(old)
        ):
            with pytest.raises(AclError, match="not been synchronised"):
                admit(touched, stream, writes)
        else:
            admit(touched, stream, writes)
            accepted += [(used, writes, queue, queue.now()[queue])] if queue else []


def disjoint_fills(base, count, order=list):
    streams = new_streams(2)
    for turn, index in enumerate(order(range(count))):
        admit(view(base + 24 * index, (24,)), streams[turn % 2])


def descending_fills(base, count):
    disjoint_fills(base, count, reversed)


def shuffled_fills(base, count):
    disjoint_fills(base, count, lambda indices: random.Random(0).sample(indices, count))


def overlapping_reads(base, count):
    streams = new_streams(2)
    for index in range(count):
        admit(view(base + index, (4096,)), streams[index % 2], writes=False)


def each_stream_overwrites_its_own_half(base, count):
    streams = new_streams(2)
    for index in range(count):
        admit(view(base + index % 2 * 8192 + index, (4096,)), streams[index % 2])


def wide_reads_after_an_event(base, count):
    writer, reader = new_streams(2)
    for index in range(count):
        admit(view(base + 8 * index, (8,)), writer)
    order_after(reader, writer)
    for index in range(count):
        admit(view(base + 8192 + 8 * index, (8,)), writer)
        admit(view(base, (8192,)), reader, writes=False)


def columns_of_a_matrix(base, count):
    streams = new_streams(2)
    for index in range(count):
        admit(view(base + 4 * index, (4, 4), (4096, 1)), streams[index % 2])


def fills_between_the_rows_of_a_view(base, count):
    streams = new_streams(2)
    for index in range(count):
        admit(view(base + 2048 + 4 * index, (4,)), streams[0])
        admit(view(base, (4, 2048), (4096, 1)), streams[1])


def a_stream_for_each_slice(base, count):
    streams = new_streams(count // 4)
    for index in range(count):
        admit(view(base + 64 * (index % len(streams)), (64,)), streams[index % len(streams)])


def lines_run(function, *arguments):
    count, before = itertools.count(), sys.gettrace()

    def trace(*_):
        next(count)
        return trace

    sys.settrace(trace)
    try:
        function(*arguments)
    finally:
        sys.settrace(before)
    assert acl.aclrtSynchronizeDevice() == 0
    return next(count)


@pytest.mark.parametrize("is_in_a_block", [True, False])
@pytest.mark.parametrize(
    "pattern",
    [
        disjoint_fills,
        descending_fills,
        shuffled_fills,
        overlapping_reads,
        each_stream_overwrites_its_own_half,
        wide_reads_after_an_event,
        columns_of_a_matrix,
        fills_between_the_rows_of_a_view,
        a_stream_for_each_slice,
    ],
)
def test_the_cost_of_a_call_does_not_grow_with_queued_work(pattern, is_in_a_block):
    def base():
        return acl.aclrtMalloc(1 << 14)[0] if is_in_a_block else OUTSIDE

    assert lines_run(pattern, base(), 320) < 1.25 * 8 * lines_run(pattern, base(), 40)


def test_a_block_that_another_thread_frees_during_the_call_is_refused():
    memory, _ = acl.aclrtMalloc(64)
    checked = view(memory, (64,))
    assert acl.aclrtFree(memory) == 0
    with pytest.raises(AclError, match="has been freed"):
        admit(checked, None)
