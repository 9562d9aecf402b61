"""Races between streams, with non_blocking copies, and after a free."""

import ctypes
import itertools
import random
import re
import threading

import ordering
import pytest
import torch
import torch_npu
from support import thorough

import foothill
from foothill.core import violations

RACE = "two streams race"


def ones(*shape, **options):
    return torch.ones(*shape, device="npu", **options)


def accepted(action, words="race|before it has arrived"):
    try:
        action()
    except foothill.AclError as refusal:
        if not re.search(words, str(refusal)):
            raise
        return False
    return True


def on(stream, action):
    with torch.npu.stream(stream):
        return action()


class Device:
    def __init__(self):
        self.buffers = [ones(ordering.SIZE, dtype=torch.uint8).zero_() for _ in ordering.ON_DEVICE]
        self.buffers += [self.buffers[0].cpu().pin_memory() for _ in ordering.PINNED]
        self.streams = [torch.npu.default_stream()]
        self.streams += [torch.npu.Stream() for _ in range(ordering.STREAMS - 1)]
        self.events = [torch.npu.Event() for _ in range(ordering.EVENTS)]
        self.synchronize = torch.npu.synchronize

    def view(self, part):
        return self.buffers[part.buffer][part.start :: part.step][: part.count]

    def record(self, event, stream):
        self.events[event].record(self.streams[stream])

    def wait(self, stream, event):
        self.streams[stream].wait_event(self.events[event])

    def synchronize_stream(self, stream):
        self.streams[stream].synchronize()

    def synchronize_event(self, event):
        self.events[event].synchronize()

    def fill(self, to, value, stream):
        with torch.npu.stream(self.streams[stream]):
            return accepted(lambda: self.view(to).fill_(value))

    def copy(self, to, source, stream):
        with torch.npu.stream(self.streams[stream]):
            return accepted(lambda: self.view(to).copy_(self.view(source), non_blocking=True))

    def read_on_host(self, source):
        return accepted(self.view(source).clone), self.view(source).numpy().tolist()


@pytest.mark.parametrize("seed", range(thorough(1000, 60)))
def test_exactly_the_races_of_a_random_program_are_refused(seed):
    assert all(ordering.check_random_program(Device(), seed, strides=(1, 1, 2, 3)))


def test_views_race_exactly_when_they_share_a_byte():
    chance, side, base = random.Random(0), torch.npu.Stream(), ones(1024, dtype=torch.uint8)

    def random_view():
        dtype = chance.choice([torch.uint8, torch.int16, torch.int32])
        shape = [chance.randint(1, 4) for _ in range(3)]
        geometry = shape, [chance.randint(1, 20) for _ in shape], chance.randrange(40)
        places = (
            torch.arange(1024).view(-1, dtype.itemsize)[:, 0].contiguous().as_strided(*geometry)
        )
        used = {
            place + byte for place in places.flatten().tolist() for byte in range(dtype.itemsize)
        }
        return base.view(dtype).as_strided(*geometry), used

    verdicts = set()
    for _ in range(thorough(20_000, 1500)):
        (first, written), (second, read) = random_view(), random_view()
        torch.npu.synchronize()
        first.fill_(1)
        verdicts.add(verdict := accepted(lambda: on(side, second.sum)))  # noqa: B023
        assert verdict == written.isdisjoint(read)
    assert verdicts == {True, False}


def test_a_race_names_both_lines_and_writes_nothing():
    x, side = ones(4), torch.npu.Stream()
    torch.npu.synchronize()
    program = "y = x * 2\nwith torch.npu.stream(side):\n    x.zero_()"
    with pytest.raises(RuntimeError) as refusal:
        exec(compile(program, "port.py", "exec"), {"torch": torch, "x": x, "side": side})
    assert re.search(
        r"float32 of shape \[4\].*\n.*mul reads it.*port.py:1 .*\n.*zero_ writes.*port.py:3 .*\n"
        r".*wait_stream",
        str(refusal.value),
    )
    assert x.tolist() == [1] * 4


def test_a_race_in_a_backward_pass_names_the_line_that_began_it():
    x, side = ones(4, requires_grad=True), torch.npu.Stream()
    exec(compile("(x * 2).sum().backward()", "train.py", "exec"), {"x": x})
    with pytest.raises(RuntimeError, match=r"the backward pass of train\.py:1"):
        on(side, x.grad.sum)


def race():
    x = ones(4)
    assert on(torch.npu.Stream(), lambda: x.sum().item()) == 4


def early_read():
    assert ones(4).to("cpu", non_blocking=True).sum() == 4


def early_list():
    assert ones(4).to("cpu", non_blocking=True).tolist() == [1] * 4


def early_write():
    host = torch.ones(4).pin_memory()
    x = host.npu(non_blocking=True)
    host.zero_()
    assert x.tolist() == [1] * 4


def early_write_through_numpy():
    host = torch.ones(4).pin_memory()
    host.npu(non_blocking=True)
    host.numpy()[2] = 7
    del host
    torch.npu.synchronize()


def reuse(cure=lambda x, side: None):
    x, side = ones(4), torch.npu.Stream()
    side.wait_stream(torch.npu.current_stream())
    on(side, x.sum)
    cure(x, side)
    del x
    ones(4)


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (race, RACE),
        (early_read, "download before it has arrived"),
        (early_list, "download before it has arrived"),
        (early_write, "upload's source"),
        (early_write_through_numpy, "upload's source"),
        (reuse, "record_stream"),
    ],
)
def test_a_fault_in_each_mode(program, words, monkeypatch):
    with pytest.raises(RuntimeError, match=words) as refusal:
        program()
    assert str(refusal.value).count("test_races.py:") == 2
    torch.npu.synchronize()
    monkeypatch.setattr(violations, "_faults", {})
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "off")
    program()
    torch.npu.synchronize()
    assert violations.report() == ""
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "warn")
    for _ in range(2):
        program()
        torch.npu.synchronize()
    assert re.search(f"(?s)has 1 fault.*2 times.*{words}", violations.report())


@pytest.mark.parametrize(
    "cure",
    [
        lambda x, side: x.record_stream(side),
        lambda x, side: torch.npu.current_stream().wait_stream(side),
        lambda x, side: side.synchronize(),
    ],
)
def test_each_cure_for_a_free(cure):
    with pytest.raises(RuntimeError, match="record_stream"):
        reuse()
    reuse(cure)


def test_a_freed_block_is_reused_only_by_its_own_stream_and_for_what_fits():
    x, side = ones(2**19), torch.npu.Stream()
    side.wait_stream(torch.npu.current_stream())
    on(side, x.sum)
    del x
    on(torch.npu.Stream(), lambda: ones(2**19)), ones(2**20), ones(4)
    with pytest.raises(RuntimeError, match="record_stream"):
        ones(2**19 - 1)


@pytest.mark.parametrize(
    ("wait", "is_a_wait"),
    [
        (lambda x: torch.npu.current_stream().query(), True),
        (lambda x: torch.npu.current_stream().record_event().query(), True),
        (lambda x: x.sum().item(), True),
        (lambda x: torch.equal(x, x), True),
        (lambda x: x[x > 0], True),
        (lambda x: x.unique(), True),
        (lambda x: x.masked_select(x > 0), True),
        (lambda x: x.repeat_interleave(x.long()), True),
        (lambda x: torch.ones(1).npu(non_blocking=True), True),
        (lambda x: x.to("cpu", torch.half, non_blocking=True), True),
        (lambda x: x[x.long()], False),
        (lambda x: x * torch.tensor(2.0), False),
        (lambda x: torch.npu.synchronize(1), False),
        (lambda x: torch.npu.Event().synchronize(), False),
        (lambda x: torch.ones(1).pin_memory().npu(non_blocking=True), False),
        (lambda x: torch_npu.npu_scatter_nd_update_(x * 1, x.long()[:1, None], x[:1]), False),
    ],
)
def test_what_makes_the_host_wait(wait, is_a_wait):
    x = ones(4)
    host = x.to("cpu", non_blocking=True)
    wait(x)
    assert accepted(host.sum) == is_a_wait
    assert (host.numpy() == 1).all() == is_a_wait


def test_numpy_and_indexing_on_a_download_that_has_not_arrived(capsys, monkeypatch):
    monkeypatch.setattr(violations, "_faults", {})
    host = torch.zeros(8).pin_memory()
    host[:4].copy_(ones(4), non_blocking=True)
    assert accepted(lambda: host[torch.tensor([5])])
    assert not accepted(lambda: host[:4][torch.tensor([1])])
    view = host[:4].numpy()
    host.numpy()[4:] = 2
    torch.npu.synchronize()
    assert view.tolist() == [1] * 4
    del view
    assert capsys.readouterr().err == ""
    host.copy_(ones(8), non_blocking=True)
    host.numpy().copy()
    assert "NumPy has used" in capsys.readouterr().err


def test_a_compiled_function_may_wait_for_a_stream():
    side = torch.npu.Stream()

    @torch.compile(backend="eager")
    def doubled(x):
        torch.npu.current_stream().wait_stream(side)
        return x * 2

    assert doubled(on(side, lambda: ones(4))).tolist() == [2] * 4


def test_an_access_by_index_races_only_with_one_of_the_whole():
    cache, rows, side = ones(8, 4), torch.tensor([1]).npu(), torch.npu.Stream()
    for other, is_a_race in [
        (cache.sum, True),
        (cache[:4].sum, False),
        (lambda: cache.index_fill_(0, rows, 3), False),
        (lambda: torch_npu.npu_scatter_nd_update_(cache, rows[None], ones(1, 4)), False),
    ]:
        torch.npu.synchronize()
        cache[rows] = 2.0
        assert accepted(lambda: on(side, other)) != is_a_race  # noqa: B023


@pytest.mark.parametrize(
    "call", [torch_npu.npu_fast_gelu, foothill.norm, lambda x: torch.fft.fft(x.view(torch.half))]
)
def test_a_fused_call_is_one_access(call):
    side = torch.npu.Stream()
    for _ in range(2):  # a repeated call too
        x = ones(2, 8)
        assert not accepted(lambda: on(side, lambda: call(x)))  # noqa: B023
        assert not accepted(lambda: on(side, call(x).clone))  # noqa: B023


def test_a_copy_between_devices_orders_both_of_their_streams():
    x = ones(4)
    y = x.to("npu:1")
    x.zero_()
    assert y.tolist() == [1] * 4
    y = x.to("npu:1")
    assert not accepted(lambda: on(torch.npu.Stream(), x.zero_))


def test_each_thread_has_its_own_current_stream():
    verdicts = []
    with torch.npu.stream(torch.npu.Stream()):
        x = ones(4)
        (thread := threading.Thread(target=lambda: verdicts.append(accepted(x.sum)))).start()
        thread.join()
    assert verdicts == [False]


def test_one_access_is_remembered_behind_many_of_another_stream():
    x, side = ones(2000), torch.npu.Stream()
    torch.npu.synchronize()
    on(side, x[0].zero_)
    for element in x[1:]:
        element.zero_()
    assert not accepted(x.sum)


def heap_in_use():
    class Statistics(ctypes.Structure):
        _fields_ = [(name, ctypes.c_size_t) for name in "abcdefghij"]

    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Statistics
    return mallinfo().h + mallinfo().e  # uordblks and hblkhd


def test_the_records_stay_bounded_in_a_program_that_never_synchronises():
    main, log, host = torch.npu.current_stream(), ones(13_000), torch.zeros(13_000).pin_memory()
    weight, source, steps = ones(4), torch.ones(4).pin_memory(), itertools.count()

    def run(count):
        for step in itertools.islice(steps, count):
            (side := torch.npu.Stream()).wait_stream(main)
            x = source.npu(non_blocking=True)
            log[step] = (x * weight).sum()
            host[step].copy_(log[step], non_blocking=True)
            side.wait_stream(main)
            on(side, lambda: weight.sum() + x.sum())  # noqa: B023
            x.record_stream(side)
        return heap_in_use()

    before = run(3000)
    assert run(10_000) - before < 100_000
    torch.npu.synchronize()
    assert host.unique().tolist() == [4]
