"""Compiles each kernel for real GPUs, with none present, and reads the machine code."""

import re
import subprocess
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import triton
from samples import SMALL_SAMPLES
from support import ROOT, run_python, thorough
from triton.backends.compiler import GPUTarget

import foothill
from foothill.backends import triton as backend
from foothill.backends.triton import launching
from foothill.catalog import RECORDS
from foothill.catalog.arrays import Lazy
from foothill.core import reading, tensor
from foothill.core.plans import Call


def calls():
    """Each workload at full size and each small sample, and whether its loads must be wide."""
    for record in RECORDS.values():
        for suite in thorough(record.workloads, {record.name, "layers"} & set(record.workloads)):
            for each in record.workloads[suite]():
                if "decay" not in each.label:  # the same kernel on other values
                    name = f"{record.name} {each.label}"
                    yield name, (record.function, each.arguments, each.has_wide_loads)
    for name, sample in SMALL_SAMPLES.items():
        yield name, (sample.function, sample.arrays | sample.options, False)


CALLS = dict(sorted(calls(), key=lambda call: call[0]))


@pytest.fixture(params=thorough([80, 90], [90]), ids="sm_{}".format)
def compiled(request, monkeypatch):
    """Launches compile, and land in this list, instead of running."""
    kernels, architecture = [], request.param
    driver = SimpleNamespace(
        get_current_device=lambda: architecture,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", architecture, 32),
    )

    def compile_only(kernel, programs, device, *arguments, **constants):
        kernels.append(
            kernel.warmup(*arguments, grid=(programs,), **constants, **launching.OPTIONS)
        )

    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(launching, "start", compile_only)
    monkeypatch.setattr(backend, "check_device", lambda device: None)
    return kernels


def launch(function, **arguments):
    """Plans the call for arrays on a device that has no memory, and launches it."""

    def prepare(operator, values, out):
        named = reading.by_name(operator, values)
        read = {
            name: value.view
            if isinstance(value, Absent)
            else operator.arguments[name].read(name, value)
            for name, value in named.items()
        }
        plan = Call(operator, read, {}, None).plan
        numbers = {name: view.address for name, view in read.items() if name in operator.inputs}
        plan.launch.run(*[numbers.get(name, 2**41) if name else 0 for name in plan.operands])
        return SimpleNamespace(run=lambda: [None] * len(operator.outputs))

    for name, value in arguments.items():
        if isinstance(value, Lazy | np.ndarray):
            arguments[name] = Absent(name, value.shape, str(value.dtype))
    with mock.patch.object(reading, "prepare", prepare):
        function(**arguments)


class Absent:
    __dlpack__ = None

    def __init__(self, name, shape, dtype, device="meta"):
        spec = tensor.Spec.dense(name, dtype, shape)._replace(device=device)
        self.view = tensor.View(spec, 2**40, self)


def machine_code(kernel, folder):
    (path := folder / "kernel.cubin").write_bytes(kernel.asm["cubin"])
    return subprocess.check_output([triton.knobs.nvidia.nvdisasm.path, path], text=True)


@pytest.mark.parametrize(("function", "arguments", "is_wide"), CALLS.values(), ids=CALLS)
def test_wide_loads_no_spills_and_no_atomics(function, arguments, is_wide, compiled, tmp_path):
    launch(function, **arguments)
    listings = [machine_code(kernel, tmp_path) for kernel in compiled]
    assert listings
    assert all(re.search(r"\bSTG\b", text) for text in listings)
    assert not any(re.search(r"\b(STL|LDL|ATOM[GS]?|REDG?)\b", text) for text in listings)
    if is_wide:
        assert re.search(r"\bLDG\.E\.128\b", listings[0])


@pytest.mark.parametrize("width", [1000, 8200])
def test_a_lone_row_is_laid_out_like_a_batch(compiled, width):
    """The layout decides the order of a sum, which the interpreter cannot show."""

    def layouts(*batch):
        x = Lazy.normal((*batch, width))
        compiled.clear()
        launch(foothill.rms_norm, x=x, gamma=Lazy.normal((width,)))
        launch(foothill.norm, a=x)
        assert len(compiled) >= 2
        return [re.findall(r"#ttg.blocked<.*>", kernel.asm["ttgir"]) for kernel in compiled]

    assert layouts() == layouts(1) == layouts(3) == layouts(16)


@pytest.mark.parametrize(
    ("environment", "words"),
    [
        ({"FOOTHILL_BACKEND": "triton"}, "TRITON_INTERPRET=1"),
        ({"FOOTHILL_BACKEND": "gpu"}, "cpu or triton"),
    ],
)
def test_settings_that_cannot_work(environment, words):
    source = """
        import foothill
        try:
            foothill.norm([1])
        except foothill.AclError as refusal:
            print(refusal)
    """
    assert words in run_python(source, **environment)


def test_operands_on_two_devices_are_refused():
    first, second = (
        Absent("grad", (2, 2), "float32", "cuda:0"),
        Absent("output", (2, 2), "float32", "cuda:1"),
    )
    with pytest.raises(ValueError, match="output is on cuda:1; it must be on cuda:0"):
        launch(foothill.exp_segsum_backward, grad_output=first, output=second)


def test_the_mirror_that_takes_the_contract_tests_to_a_gpu():
    source = f"""
        import sys, numpy, pytest, foothill
        sys.path.append("{ROOT}/tests/helpers")
        import mirror
        mirror.install(pytest.MonkeyPatch(), "cpu")
        x = numpy.float32([4, -2, 2, 1])[::-1]
        print(foothill.add_rms_norm_quant(x, x, x[:1].repeat(4), 0.02, out=(None, None, x))[0], x)
    """
    printed = run_python(source, FOOTHILL_BACKEND="triton", TRITON_INTERPRET="1")
    assert printed == "[ 20  40 -40  80] [ 2.  4. -4.  8.]"
