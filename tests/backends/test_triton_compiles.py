"""Compiles each kernel for real GPUs, with none present, and reads the machine code."""

import re
import subprocess
from types import SimpleNamespace

import pytest
import triton
from support import ROOT, run_python, thorough
from triton.backends.compiler import GPUTarget

from foothill.backends import triton as backend
from foothill.backends.triton import launching
from foothill.core import dtypes
from foothill.core.tensor import Outline, Spec
from foothill.ops import add_rms_norm_quant, exp_segsum, hifloat8, norm, quantize, rms_norm
from foothill.ops import upsample_nearest3d as upsample

F16, BF16, F32 = dtypes.FLOATS


def outline(dtype, *shape):
    return Outline(Spec.dense("", dtype, shape)._replace(device="meta"))


def quant(dtype, output, width=4096, rounding="fused", second=False):
    x, row = outline(dtype, 8192, width), lambda each: outline(each, width)
    extras = (row(dtype), row(F32), 1.5) if second else (None, None, None)
    arrays = x, x, row(dtype), extras[0], row(F32), row("int32"), *extras[1:]
    return add_rms_norm_quant.prepare(arrays, 1e-6, True, output, rounding, None)


def resample(prepare, dtype, layout, shape, size):
    stored = shape if layout == "NCDHW" else (shape[0], *shape[2:], shape[1])
    return prepare(outline(dtype, *stored), size, None, layout, None)


def cases():
    """Each call, and whether its main input can be loaded 16 bytes at a time."""
    for dtype in (F16, BF16):
        for output in dtypes.QUANTIZED:
            yield f"quant {dtype} {output}", lambda d=dtype, o=output: quant(d, o), True
    yield "quant float32 twice", lambda: quant(F32, "int8", second=True), True
    yield "quant stepwise", lambda: quant(BF16, "float8_e4m3fn", rounding="stepwise"), True
    for width in (64, 7168, 65536):
        yield f"quant width {width}", lambda w=width: quant(BF16, "int8", w), True
    x, row = outline(BF16, 8192, 4096), outline(BF16, 4096)
    yield "rms_norm", lambda: rms_norm.prepare(x, None, row, 1e-6), True
    yield "add_rms_norm", lambda: rms_norm.prepare(x, x, row, 1e-6), True
    yield "quantize", lambda: quantize.prepare(x, row, None, "int8", 1, True), True
    for output, zeros in [("uint8", outline("uint8", 4096)), ("int32", outline("int8", 4096))]:
        arguments = x, row, zeros, output, 1, True
        yield f"quantize {output}", lambda a=arguments: quantize.prepare(*a), True
    for dtype in (*dtypes.FLOATS, "float64"):
        for layout in upsample.LAYOUTS:
            for prepare, shape, size in [
                (upsample.prepare_backward, (1, 64, 64, 256, 256), (32, 128, 128)),
                (upsample.prepare_backward, (1, 128, 40, 85, 85), (20, 42, 42)),
                (upsample.prepare_forward, (1, 64, 32, 128, 128), (64, 256, 256)),
            ]:
                # Lines of 85 are not aligned, and the forward's lanes repeat their sources.
                is_wide = layout == "NDHWC" or size == (32, 128, 128)
                arguments = prepare, dtype, layout, shape, size
                yield f"upsample {dtype} {layout} {size}", lambda a=arguments: resample(*a), is_wide
    for dtype in dtypes.FLOATS:
        for shape in [(1, 128, 8, 256), (8, 24, 32, 64), (2, 1024)]:
            v, m = outline(dtype, *shape), outline(dtype, *shape, shape[-1])
            yield f"segsum {dtype} {shape}", lambda v=v: exp_segsum.prepare_forward(v, None), False
            yield (
                f"segsum backward {dtype} {shape}",
                lambda m=m: exp_segsum.prepare_backward(m, m, None),
                True,
            )
    for power in (20, 26):
        yield f"normf 2^{power}", lambda p=power: norm.prepare_normf(2**p, outline(F32, 2**p)), True
    yield "norm", lambda: norm.prepare_norm(outline(F32, 4096, 4096), -1, None), True
    yield "prefixes", lambda: norm.prepare_normf(outline("uint8", 99), outline(F32, 2**20)), True
    for dtype in (*dtypes.FLOATS, "float64", "uint8"):
        values = outline(dtype, 2**20)
        yield f"hifloat8 {dtype}", lambda v=values, d=dtype: hifloat8.prepare(v, d != "uint8"), True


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


def launch(call):
    addresses = [view.address or 2**40 if view else 0 for view in call.inputs]
    call.plan.launch(*addresses, *[2**41 if spec else 0 for spec in call.plan.outputs])


def machine_code(kernel, folder):
    (path := folder / "kernel.cubin").write_bytes(kernel.asm["cubin"])
    return subprocess.check_output([triton.knobs.nvidia.nvdisasm.path, path], text=True)


@pytest.mark.parametrize(
    ("call", "is_wide"), [pytest.param(*rest, id=name) for name, *rest in cases()]
)
def test_wide_loads_no_spills_and_no_atomics(call, is_wide, compiled, tmp_path):
    launch(call())
    listings = [machine_code(kernel, tmp_path) for kernel in compiled]
    assert all(re.search(r"\bSTG\b", text) for text in listings)
    assert not any(re.search(r"\b(STL|LDL|ATOM[GS]?|REDG?)\b", text) for text in listings)
    if is_wide:
        assert re.search(r"\bLDG\.E\.128\b", listings[0])


@pytest.mark.parametrize("width", [1000, 8200])
def test_a_lone_row_is_laid_out_like_a_batch(compiled, width):
    """The layout decides the order of a sum, which the interpreter cannot show."""

    def layouts(*batch):
        x = outline(F32, *batch, width)
        compiled.clear()
        launch(rms_norm.prepare(x, None, outline(F32, width), 1e-6))
        launch(norm.prepare_norm(x, -1, None))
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
        Outline(Spec("", F32, (2, 2), (8, 4), device)) for device in ("cuda:0", "cuda:1")
    )
    with pytest.raises(ValueError, match="output is on cuda:1; it must be on cuda:0"):
        exp_segsum.prepare_backward(first, second, None)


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
