"""Compiles each kernel for real GPUs, with none present, and reads the machine code."""

import re

import machine_code
import pytest
from machine_code import Absent, launches
from samples import SMALL_SAMPLES
from support import ROOT, run_python, thorough

import foothill
from foothill.catalog.arrays import Lazy

each_architecture = pytest.mark.parametrize(
    "architecture", thorough([80, 90], [90]), ids="sm_{}".format
)


def calls():
    """Each workload at full size and each small sample, and whether its loads must be wide."""
    for label, (function, workload) in machine_code.workloads().items():
        yield label, (function, workload.arguments, workload.has_wide_loads)
    for name, sample in SMALL_SAMPLES.items():
        yield name, (sample.function, sample.arrays | sample.options, False)


CALLS = dict(calls())

# Between them, these reach every kernel, and each of its branches and types. The rest repeat them.
REPRESENTATIVES = [
    "add_rms_norm_quant 8192x4096 bfloat16 to int8",
    "add_rms_norm_quant 8192x4096 float16 to e4m3fn",
    "add_rms_norm_quant numbers",
    "add_rms_norm_quant two axes",
    "add_rms_norm_quant wide",
    "rms_norm 8192x4096 bfloat16",
    "rms_norm_backward 8192x4096 bfloat16",
    "swiglu 8192x8192 bfloat16",
    "swiglu_backward 8192x8192 bfloat16",
    "rotary 4x32x2048x128 bfloat16",
    "rotary_backward interleave",
    "dynamic_quant 8192x4096 bfloat16 to int8",
    "add_rms_norm_dynamic_quant 8192x4096 bfloat16 to int8",
    "add_rms_norm_dynamic_quant wide",
    "rms_norm_backward wide",
    "quantize uint8",
    "quantize int32",
    "hifloat8_encode float64",
    "hifloat8_decode uint8",
    "normf 2^26 float32",
    "normf prefixes",
    "norm 4194304x8 float32",
    "norm middle axis",
    "exp_segsum 1x128x8x256 float32",
    "exp_segsum one line",
    "exp_segsum_backward 1x128x8x256 bfloat16",
    "exp_segsum_backward 1x1x1x4096 float32",
    "upsample_nearest3d 1x64x32x128x128 bfloat16 NCDHW",
    "upsample_nearest3d 1x64x32x128x128 float32 NDHWC",
    "upsample_nearest3d_backward 1x64x64x256x256 bfloat16 NCDHW",
    "upsample_nearest3d_backward 1x128x40x85x85 bfloat16 NCDHW",
    "upsample_nearest3d_backward 1x128x40x85x85 float32 NDHWC",
    "upsample_nearest3d_backward five sizes",
]


@each_architecture
@pytest.mark.parametrize("name", thorough(CALLS, REPRESENTATIVES))
def test_wide_loads_no_spills_and_no_atomics(name, architecture):
    function, arguments, is_wide = CALLS[name]
    listings = [launch.listing() for launch in launches(function, arguments, architecture)]
    assert listings
    assert all(re.search(r"\bSTG\b", text) for text in listings)
    assert not any(re.search(r"\b(STL|LDL|ATOM[GS]?|REDG?)\b", text) for text in listings)
    if is_wide:
        assert 16 in machine_code.load_widths(listings[0])


@each_architecture
@pytest.mark.parametrize("width", [1000, 8200])
def test_a_lone_row_is_laid_out_like_a_batch(width, architecture):
    """The layout decides the order of a sum, which the interpreter cannot show."""

    def layouts(*batch):
        x, gamma = Lazy.normal((*batch, width)), Lazy.normal((width,))
        started = launches(foothill.rms_norm, {"x": x, "gamma": gamma}, architecture)
        started += launches(foothill.norm, {"a": x}, architecture)
        found = [re.findall(r"#ttg.blocked<.*>", s.file("ttgir").read_text()) for s in started]
        assert len(found) >= 2
        assert all(found)
        return found

    assert layouts() == layouts(1) == layouts(3) == layouts(16)


@pytest.mark.parametrize("name", ["add_rms_norm_quant numbers", "normf 2^26 float32"])
def test_a_repeated_call_reaches_the_driver_as_the_first_did(name):
    """It skips Triton's choice of a kernel, unless its alignment differs."""

    def plain(argument):
        if isinstance(argument, tuple):
            return tuple(map(plain, argument))
        return argument.data_ptr() if hasattr(argument, "data_ptr") else argument

    function, arguments, _ = CALLS[name]
    started = launches(function, arguments, addresses=[2**40, 2**40 + 4, 2**40, 2**40 + 4])
    seen = [(launch.metadata.hash, launch.programs, plain(launch.arguments)) for launch in started]
    calls = len(seen) // 4
    assert seen[: 2 * calls] == seen[2 * calls :]
    assert seen[0][0] != seen[calls][0]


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
        launches(foothill.exp_segsum_backward, {"grad_output": first, "output": second})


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
