"""The names that programs use: torch.npu, the profiler and torch_npu.testing."""

import importlib.metadata
import json
import random
import unittest

import numpy as np
import pytest
import torch
import torch.npu.amp
import torch_npu
from torch_npu import profiler
from torch_npu.testing import common_distributed, common_utils, testcase

import foothill


def test_detection():
    assert torch.npu is torch_npu.npu
    assert torch.npu.amp is torch_npu.npu.amp
    assert importlib.metadata.version("torch_npu") == torch_npu.__version__
    assert torch.__version__.startswith(torch_npu.__version__)
    assert torch.accelerator.current_accelerator().type == "npu"
    assert torch.npu.device_count() == torch.accelerator.device_count() == 8
    assert torch.distributed.is_hccl_available()
    assert foothill.torch.install_npu() is torch_npu
    assert "npu_rms_norm" in dir(torch_npu)


@pytest.mark.parametrize(
    ("product", "name", "versions"),
    [
        (None, "Ascend910B", range(220, 226)),
        ("a3", "Ascend910_93", range(250, 256)),
        ("950", "Ascend950", [260]),
        ("inference", "Ascend310P", range(200, 206)),
    ],
)
def test_products(product, name, versions):
    with foothill.product(product):
        assert torch.npu.get_device_name().startswith(name)
        assert torch.npu.get_soc_version() in versions
        assert torch.npu.is_bf16_supported() == (product != "inference")


@pytest.mark.parametrize("module", [torch_npu, torch.npu, torch.npu.memory, profiler, common_utils])
def test_a_missing_name_says_so(module):
    with pytest.raises(AttributeError, match=r"does not provide .*\.nonsense|has no 'nonsense'"):
        module.nonsense  # noqa: B018


@pytest.mark.parametrize("make", [torch.npu.Stream, torch.npu.get_device_properties])
def test_so_does_a_missing_attribute(make):
    with pytest.raises(AttributeError, match=r"does not provide .*\.major"):
        make().major  # noqa: B018


def test_set_device():
    for index, device in enumerate([1, "npu:2", torch.device("npu:3")], 1):
        torch.npu.set_device(device)
        assert torch.npu.current_device() == index
    with pytest.raises(ValueError, match="cpu"):
        torch.npu.set_device("cpu")


def test_streams():
    default, side = torch.npu.current_stream(), torch.npu.Stream("npu:1")
    assert default == torch.npu.default_stream() != torch.npu.Stream()
    assert isinstance(default, torch.npu.Stream)
    side.wait_stream(default)
    with torch.npu.stream(side):
        assert torch.npu.current_stream() == side != torch.npu.default_stream()
        x = torch.ones(1, device="npu")
        x.record_stream(side)
    default.wait_event(side.record_event())
    side.synchronize()
    assert x.device == side.device
    assert torch.npu.current_stream() == default
    assert torch.npu.current_stream(1) == torch.npu.default_stream(1)
    for call in (side.wait_event, side.wait_stream, side.record_event, torch.npu.set_stream):
        with pytest.raises(TypeError):
            call(3)


def test_events():
    start, end = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
    assert isinstance(start, torch.npu.Event)
    start.record()
    with pytest.raises((RuntimeError, ValueError), match="record"):
        start.elapsed_time(end)
    end.record(torch.npu.Stream())
    end.wait()
    end.synchronize()
    assert start.elapsed_time(end) == -end.elapsed_time(start) > 0


@pytest.mark.parametrize("polled", ["stream", "event"])
def test_once_query_is_true_the_work_can_be_read(polled):
    side, host = torch.npu.Stream(), torch.zeros(512, 512).pin_memory()
    with torch.npu.stream(side):
        ones = torch.ones(512, 512, device="npu")
        host.copy_(ones @ ones, non_blocking=True)
    marker = side if polled == "stream" else side.record_event()
    assert any(marker.query() for _ in range(10**6))
    assert host.unique().tolist() == [512]


def test_event_is_an_ordinary_class():
    class Counted(torch.npu.Event):
        records = 0

        def record(self, stream=None):
            self.records += 1
            super().record(stream)

    start, end = Counted(enable_timing=True), Counted(enable_timing=True)
    start.record()
    assert torch.npu.current_stream().record_event(end) is end
    assert (type(end), end.records) == (Counted, 1)
    assert start.elapsed_time(end) > 0


def test_a_schedule_may_skip_its_first_wait():
    schedule = profiler.schedule(wait=2, warmup=1, active=1, skip_first_wait=1)
    assert [schedule(step).name for step in range(3)] == ["WARMUP", "RECORD_AND_SAVE", "NONE"]


def test_the_profiler_writes_a_trace(tmp_path):
    @torch.npu.mstx.mstx_range("decorated")
    def step():
        torch.npu.mstx.mark("moment")
        number = torch_npu.npu.mstx().range_start("marked")
        torch.ones(2, device="npu").cos()
        torch.npu.mstx.range_end(number)

    with profiler.profile(
        activities=[profiler.ProfilerActivity.CPU, profiler.ProfilerActivity.NPU],
        schedule=profiler.schedule(wait=0, warmup=1, active=1, repeat=1),
        on_trace_ready=profiler.tensorboard_trace_handler(str(tmp_path), analyse_flag=False),
        experimental_config=profiler._ExperimentalConfig(
            profiler_level=profiler.ProfilerLevel.Level1, export_type=profiler.ExportType.Text
        ),
    ) as running:
        for _ in range(2):
            step()
            running.step()
            profiler.dynamic_profile.step()
    (trace,) = tmp_path.iterdir()
    names = [event.get("name") for event in json.loads(trace.read_text())["traceEvents"]]
    assert [names.count(name) for name in ("decorated", "moment", "marked", "aten::cos")] == [1] * 4


def off_by(amount, count, dtype=torch.float32, base=1.0):
    """Two tensors of 20,000 elements, of which a precision of 1e-4 lets two be off."""
    x = torch.full((20_000,), base, dtype=dtype)
    y = x.clone()
    y[:count] += amount
    return x, y.npu()


def passes(method, *args, **kwargs):
    try:
        getattr(testcase.TestCase(), method)(*args, **kwargs)
    except AssertionError:
        return False
    return True


NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize(
    ("pair", "verdict"),
    [
        (off_by(1, 2), True),
        (off_by(1, 3), False),
        (off_by(5e-5, 100, base=1e-6), True),
        (off_by(0.05, 100, base=1000), True),
        (off_by(1, 20, torch.float16), True),
        (off_by(1, 21, torch.float16), False),
        (off_by(0.1, 1, torch.bfloat16), False),
        (off_by(0, 1, torch.bfloat16), True),
        (off_by(True, 1, torch.bool, False), False),
        (off_by(NAN, 1), False),
        (off_by(INF, 3), False),
        ((np.array([NAN, INF]), torch.tensor([NAN, INF]).double()), True),
        ((torch.ones(2), torch.ones(1, 2)), False),
        ((torch.ones(2), torch.ones(2).half()), False),
        (([1.0, torch.ones(1)], (1.0, np.ones(1, "f4"))), True),
        (([1.0], [1.0, 1.0]), False),
    ],
)
def test_assert_rtol_equal(pair, verdict):
    assert passes("assertRtolEqual", *pair) == verdict


def test_assert_equal():
    assert passes("assertEqual", {"a": [torch.ones(2).npu(), "x"]}, {"a": (np.ones(2), "x")})
    assert passes("assertEqual", *off_by(5e-6, 1))
    assert not passes("assertEqual", *off_by(5e-5, 1))
    assert passes("assertEqual", *off_by(5e-5, 1), prec=1e-4)
    assert not passes("assertEqual", torch.ones(2), torch.ones(2, 1))
    assert not passes("assertEqual", torch.ones(2), torch.ones(2).int(), exact_dtype=True)
    assert not passes("assertEqual", 2**60, 2**60 + 1)
    assert not passes("assertEqual", "a", "b")
    assert not passes("assertEqual", *off_by(0, 1, base=INF))
    assert passes("assertEqual", *off_by(0, 1, base=INF), allow_inf=True)


def test_a_suite_is_seeded_and_skips_by_device():
    class Suite(testcase.TestCase):
        def setUp(self):
            pass

        @common_utils.SupportedDevices(["Ascend910B"])
        @common_utils.SkipIfNotGteCANNVersion("99.0")
        @common_distributed.skipIfUnsupportMultiNPU(8)
        def test_runs(self):
            assert torch.npu.initial_seed() == 666
            assert random.random() == random.Random(666).random()

        @common_utils.SupportedDevices(["Ascend950"])
        def test_another_chip(self):
            raise AssertionError

        @common_distributed.skipIfUnsupportMultiNPU(9)
        def test_more_devices(self):
            raise AssertionError

    result = unittest.defaultTestLoader.loadTestsFromTestCase(Suite).run(unittest.TestResult())
    assert result.wasSuccessful()
    assert len(result.skipped) == 2


def test_create_common_tensor(monkeypatch):
    monkeypatch.setenv("SET_NPU_DEVICE", "2")
    on_cpu, on_npu = common_utils.create_common_tensor([np.float16, -1, (3, 4)], 2, 5)
    assert (on_npu.device, on_npu.dtype, on_npu.shape) == (
        torch.device("npu:2"),
        torch.half,
        (3, 4),
    )
    assert torch.equal(on_cpu, on_npu.cpu())
    assert 2 <= on_cpu.min() < on_cpu.max() <= 5
