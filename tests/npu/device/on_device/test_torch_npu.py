"""The names that programs use: torch.npu, the profiler and torch_npu.testing."""

import importlib.metadata
import json
import random
import typing
import unittest

import numpy as np
import pytest
import torch
import torch.npu.amp
import torch.npu.utils
import torch_npu
from torch_npu import profiler
from torch_npu.testing import common_distributed, common_utils, decorator, testcase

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
    with pytest.raises(AttributeError, match=r"does not provide .*\.nonsense"):
        make().nonsense  # noqa: B018


def test_properties(monkeypatch):
    first, second = map(torch.npu.get_device_properties, (0, 1))
    assert first.multi_processor_count == first.vector_core_num > first.cube_core_num > 0
    assert first.L2_cache_size > 0
    assert first.major is first.warp_size is None
    assert first.uuid == torch.npu.get_device_properties("npu:0").uuid != second.uuid
    with pytest.warns(UserWarning, match="TORCH_NPU_DEVICE_CAPABILITY"):
        assert torch.npu.get_device_capability() is None
    monkeypatch.setenv("TORCH_NPU_DEVICE_CAPABILITY", "8.0")
    assert torch.npu.get_device_capability(1) == (8, 0)


def test_utils():
    assert torch.npu.utils is torch_npu.npu.utils
    assert torch.npu.utils.set_device is torch.npu.set_device
    assert all(part.isdigit() for part in torch.npu.utils.get_cann_version().split("."))
    for product in ("a2", "inference"):
        with foothill.product(product):
            assert torch.npu.utils.is_support_inf_nan() == (product == "a2")


def test_options_are_kept(monkeypatch):
    monkeypatch.setattr(torch.npu.settings, "_options", {})
    get = torch_npu._C._npu_getOption
    assert get("ALLOW_INTERNAL_FORMAT") is None
    assert not torch.npu.config.allow_internal_format
    torch.npu.config.allow_internal_format, torch.npu.matmul.allow_hf32 = True, False
    assert (get("ALLOW_INTERNAL_FORMAT"), get("ALLOW_MATMUL_HF32")) == (b"enable", b"disable")
    torch_npu._C._npu_setOption({"ALLOW_MATMUL_HF32": "enable"})
    assert torch.npu.matmul.allow_hf32
    torch.npu.set_option({"ACL_OP_DEBUG_LEVEL": 3})
    assert get("ACL_OP_DEBUG_LEVEL") == b"3"
    with pytest.raises(TypeError, match="must be a dict"):
        torch.npu.set_option("enable")


@pytest.mark.parametrize(
    "name", ["BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short"]
)
def test_typed_tensors(name):
    kind, on_cpu = (getattr(module, f"{name}Tensor") for module in (torch.npu, torch))
    with torch.npu.device(1):
        values, empty = kind([[1, 0]]), kind(2, 3)
    assert values.device == empty.device == torch.device("npu:1")
    assert values.dtype == empty.dtype == kind.dtype == on_cpu.dtype
    assert (values.tolist(), empty.shape) == ([[1, 0]], (2, 3))
    assert isinstance(values, kind)
    assert not isinstance(values.cpu(), kind)
    assert isinstance(values, torch.npu.IntTensor) == (name == "Int")
    assert kind in typing.get_args(typing.Union[kind, on_cpu])  # noqa: UP007


def test_a_typed_tensor_s_class_converts():
    converted = torch.tensor([1.5]).type(torch.npu.IntTensor)
    assert (converted.is_npu, converted.dtype, converted.item()) == (True, torch.int32, 1)


def test_the_old_names_of_reserved_memory():
    kept = torch.empty(4096, device="npu")
    torch.empty(2**20, device="npu")
    assert torch.npu.max_memory_cached() > torch.npu.memory_cached() >= kept.nbytes
    torch.npu.reset_max_memory_cached()
    assert torch.npu.max_memory_cached() == torch.npu.memory_reserved()
    assert torch.npu.memory._set_allocator_settings("expandable_segments:True") is None


def test_what_servers_use_as_they_start():
    torch_npu._apply_all_patches()
    with pytest.raises(NotImplementedError, match="rebuild_npu_tensor"):
        torch_npu.multiprocessing.reductions.rebuild_npu_tensor()

    x = torch.zeros(4, 2, device="npu").T[1:]
    torch_npu._C._weak_ref_tensor(x).fill_(3)
    assert x.tolist() == [[3] * 4]

    with torch.npu.graph(torch.npu.NPUGraph()):
        torch.npu.graph_task_group_begin(stream := torch.npu.current_stream())
        x.neg_()
        handle = torch.npu.graph_task_group_end(stream)
    assert isinstance(handle, torch_npu._C._NPUTaskGroupHandle)


def test_each_stream_has_a_number():
    streams = [torch.npu.default_stream(0), torch.npu.default_stream(1), side := torch.npu.Stream()]
    assert len({stream.npu_stream for stream in streams}) == 3
    with torch.npu.StreamContext(side):
        assert torch.npu.current_stream().npu_stream == side.npu_stream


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
            profiler_level=profiler.ProfilerLevel.Level1,
            aic_metrics=profiler.AiCMetrics.ArithmeticUtilization,
            export_type=profiler.ExportType.Text,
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


def test_a_method_is_made_for_each_type_and_format():
    calls = []

    @decorator.instantiate_tests
    class Suite(testcase.TestCase):
        @decorator.Dtypes(torch.float16, torch.int8)
        @decorator.Formats(0, 2)
        def test_both(self, device, dtype, npu_format):
            calls.append((device, dtype, npu_format))

        @decorator.Dtypes(torch.float32)
        def test_fails(self, dtype):
            self.assertExpectedInline(str(dtype), "torch.float16")

        def test_plain(self):
            self.assertExpectedInline("a\nb", "a\nb")

    result = unittest.defaultTestLoader.loadTestsFromTestCase(Suite).run(unittest.TestResult())
    assert calls == [("npu", dtype, form) for dtype in (torch.half, torch.int8) for form in (0, 2)]
    assert (result.testsRun, result.errors) == (6, [])
    assert [test.id().rpartition(".")[2] for test, _ in result.failures] == ["test_fails_float32"]


def test_freeze_rng_state():
    def draws():
        return torch.rand(2).tolist(), torch.rand(2, device="npu").tolist()

    with common_utils.freeze_rng_state():
        first = draws()
    assert draws() == first != draws()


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
