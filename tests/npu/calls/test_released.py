"""The torch_npu stand-in. Installing it changes the process, so most of that runs in others."""

import sys
from unittest import mock

import numpy as np
import pytest
import torch
from support import (
    FLOATS,
    LAYOUTS,
    assert_same_bytes,
    laid_out,
    normal,
    refused,
    run_python,
    to_torch,
    uniform,
)

import foothill
from foothill.npu.calls import released as npu_calls
from foothill.reference import rounding


@pytest.fixture(params=["torch_npu", "torch.ops.npu"])
def npu(request):
    module = foothill.torch.install_npu()
    yield module if request.param == "torch_npu" else torch.ops.npu
    del sys.modules["torch_npu"]


TYPES = {
    "int8": [1, torch.int8],
    "hifloat8": [290],
    "float8_e5m2": [291, 23, torch.float8_e5m2],
    "float8_e4m3fn": [292, 24, torch.float8_e4m3fn],
}


@pytest.mark.parametrize(("name", "codes"), [*TYPES.items(), ("int8", [None])])
def test_add_rms_norm_quant_as_a_serving_engine_calls_it(npu, name, codes):
    x1, x2 = to_torch(normal((2, 5, 64))).bfloat16()
    gamma, beta, scale, offset = to_torch(uniform((4, 64), 0.1, 1)).bfloat16()
    options = {"epsilon": 1e-5, "div_mode": False}
    y, _, x = foothill.reference.add_rms_norm_quant(
        x1, x2, gamma, scale, offset, beta=beta, dtype=name, **options
    )
    for code in codes:
        results = npu.npu_add_rms_norm_quant(
            x1, x2, torch.nn.Parameter(gamma), scale, offset, beta, dst_type=code, **options
        )
        assert_same_bytes(results, [y, torch.zeros_like(y), x])
        assert results[0].dtype == results[1].dtype == y.dtype


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("shape", "axes"), [((70, 531), 1), ((2, 3, 4, 5), 2), ((2, 40_003), 1)])
def test_norms_are_rounded_once(npu, dtype, shape, axes, isa):
    x1, x2, gamma = normal(shape, dtype, 1), normal(shape, dtype, 2), normal(shape[-axes:], dtype)
    tensors = list(map(to_torch, (x1, x2, gamma)))
    *added, x = npu.npu_add_rms_norm(*tensors, 0.01)
    assert torch.equal(x, tensors[0] + tensors[1])
    for (y, rstd), other in [(added, x2), (npu.npu_rms_norm(*tensors[::2], 0.01), 0 * x2)]:
        exact, _, total = foothill.reference.add_rms_norm_quant(
            x1, other, gamma, 1, epsilon=0.01, rounded=False
        )
        low, high = (
            rounding.nearest(exact + sign * 2**-21 * abs(exact), dtype.name) for sign in (-1, 1)
        )
        assert y.dtype == x.dtype
        assert ((low <= rounding.values_of(y)) & (rounding.values_of(y) <= high)).all()
        mean = np.mean(total**2, tuple(range(-axes, 0)), keepdims=True)
        assert (rstd.dtype, rstd.shape) == (torch.float32, mean.shape)
        np.testing.assert_allclose(rstd.numpy(), ((mean + 0.01) ** -0.5).astype("f4"), 2**-21)


@pytest.mark.parametrize(("name", "codes"), [*TYPES.items(), ("int8", [torch.qint8])])
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("div_mode", [True, False])
def test_quantize(npu, name, codes, axis, div_mode):
    x = normal((5, 19, 70)) * 9
    scales, zeros = uniform(x.shape[axis], 0.1, 4), uniform(x.shape[axis], -9, 9, np.int32)
    moved = np.moveaxis(x, axis, -1)
    q = (moved / scales if div_mode else moved * scales) + zeros.astype("f4")
    expected = np.moveaxis(rounding.to_type(q.astype("f8"), name), -1, axis)
    for code in codes:
        assert_same_bytes(
            npu.npu_quantize(*map(to_torch, (x, scales, zeros)), code, axis, div_mode), expected
        )


def test_views_threads_and_special_values(isa):
    calls = npu_calls
    x, gamma = normal((3, 40, 20_001), FLOATS[1]), normal(20_001)
    x[0, 0, :3] = np.nan, np.inf, -0.0

    def results(x):
        quantized = calls.npu_quantize(x, gamma, None, 290, -1)
        return *calls.npu_rms_norm(x, gamma), *calls.npu_add_rms_norm(x, x, gamma), quantized

    foothill.set_num_threads(1)
    expected = results(x)
    foothill.set_num_threads(3)
    for layout in LAYOUTS:
        assert_same_bytes(results(laid_out(x, layout)), expected)


def test_one_scale_and_empty_tensors(npu):
    x = torch.tensor([0.5, 1.5, 300])
    assert npu.npu_quantize(x, torch.ones(1), None, torch.int8).tolist() == [0, 2, 127]
    assert npu.npu_rms_norm(torch.ones(0, 3), x)[1].shape == (0, 1)
    assert npu.npu_rms_norm(torch.ones(2, 0), x[:0])[1].isnan().all()


def test_refusals_and_the_product(npu):
    x = torch.ones(2, 8)
    with refused("dst_type", "290"):
        npu.npu_add_rms_norm_quant(x, x, x[0], x[0], None, dst_type=torch.float16)
    with refused("dtype", "int8"):
        npu.npu_quantize(x, x[0], None, torch.float16)
    with refused("scales", "(2,)"):
        npu.npu_quantize(x, x[0], None, torch.int8, 0)
    with refused("scales holds a 0"):
        npu.npu_quantize(x, 0 * x[0], None, torch.int8)
    with refused("gamma", "trailing"):
        npu.npu_rms_norm(x, x[0, :2])
    with foothill.product("950"), refused("axis is 3"):
        npu.npu_add_rms_norm_quant(x, x, x[0], x[0], None, axis=3)
    with foothill.product("200i"):
        npu.npu_quantize(
            npu.npu_rms_norm(npu.npu_add_rms_norm(x, x, x[0])[0], x[0])[0], x[0], None, 1
        )
        with refused("200i"):
            npu.npu_add_rms_norm_quant(x, x, x[0], x[0], None)


def test_compiles_and_runs_in_inference_mode(npu):
    def function(x, gamma):
        y, _, total = npu.npu_add_rms_norm(x, x, gamma)
        return npu.npu_quantize(y, gamma, None, torch.int8), total

    x = to_torch(normal((3, 8)))
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch.inference_mode():
        assert_same_bytes(compiled(x, x[0]), function(x, x[0]))


X = torch.tensor([[3.0, -3.0]])
ARGUMENTS = {
    "npu_rms_norm": (X, torch.ones(2), 7.0),
    "npu_add_rms_norm": (X, 0 * X, torch.ones(2), 7.0),
    "npu_add_rms_norm_quant": (X, X, torch.ones(2), torch.full([2], 0.25), None),
    "npu_quantize": (X, torch.tensor([1.0, 0.5]), None, torch.qint8),
}
FIRST_RESULTS = {
    "npu_rms_norm": [[0.75, -0.75]],
    "npu_add_rms_norm": [[0.75, -0.75]],
    "npu_add_rms_norm_quant": [[4, -4]],
    "npu_quantize": [[3, -6]],
}
each_name = pytest.mark.parametrize("name", ARGUMENTS)
through_torch_npu = pytest.mark.parametrize("npu", ["torch_npu"], indirect=True)


def first(results):
    return (results[0] if isinstance(results, tuple) else results).tolist()


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", **options)


@each_name
def test_the_default_overload(npu, name):
    call = getattr(npu, name)
    assert call.default is getattr(torch.ops.npu, name).default
    assert call.overloads() == ["default"]

    def function(*arguments):
        return getattr(npu, name).default(*arguments)

    for each in (function, compiled(function, fullgraph=True)):
        assert first(each(*ARGUMENTS[name])) == FIRST_RESULTS[name]


@through_torch_npu
@pytest.mark.parametrize(
    ("name", "rest"),
    [
        ("npu_rms_norm", ["gamma", "epsilon"]),
        ("npu_quantize", ["scales", "zero_points", "dtype"]),
    ],
)
def test_input_is_another_name_for_self(npu, name, rest):
    call, named = getattr(npu, name), dict(zip(rest, ARGUMENTS[name][1:], strict=True))
    traced = compiled(lambda x: call(input=x, **named), fullgraph=True)
    for results in (call(input=X, **named), call(self=X, **named), traced(X)):
        assert first(results) == FIRST_RESULTS[name]
    with refused("input and self"):
        call(X, input=X, **named)
    with refused("input and self"):
        call(self=X, input=X, **named)
    with refused("missing", code=161001):
        call(input=None, **named)


def test_a_bool_serves_as_an_axis(npu):
    for name in ("npu_quantize", "npu_add_rms_norm_quant"):
        assert first(getattr(npu, name)(*ARGUMENTS[name], axis=True)) == FIRST_RESULTS[name]


@through_torch_npu
def test_the_modules_own_types(npu):
    assert (npu.hifloat8, npu.float8_e5m2, npu.float8_e4m3fn) == (290, 291, 292)
    assert (npu.float8_e8m0fnu, npu.float4_e2m1fn_x2, npu.float4_e1m2fn_x2) == (293, 296, 297)
    assert npu.npu_quantize(torch.ones(1), torch.ones(1), None, npu.hifloat8).tolist() == [0x08]
    with refused("dtype is 296"):
        npu.npu_quantize(X, X[0], None, npu.float4_e2m1fn_x2)


def test_a_suite_keeps_the_types_that_it_states(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_npu", mock.MagicMock(float8_e5m2="its own"))
    module = foothill.torch.install_npu()
    assert (module.hifloat8, module.float8_e5m2) == (290, "its own")
    for fallback in ({"float8_e5m2": "its own"}, mock.MagicMock(float8_e5m2="its own")):
        del sys.modules["torch_npu"]
        foothill.torch.install_npu()
        module = foothill.torch.install_npu(fallback)
        assert (module.hifloat8, module.float8_e5m2) == (290, "its own")


# Each takes a door and a tensor of shape (2, 8). The last is found only as the kernel runs.
REFUSALS = {
    "trailing": lambda npu, x: npu.npu_rms_norm(x, x[0, :2]),
    "x2 has shape": lambda npu, x: npu.npu_add_rms_norm(x, x[:1], x[0]),
    "dst_type is": lambda npu, x: npu.npu_add_rms_norm_quant(x, x, x[0], x[0], None, dst_type=0),
    "scales has shape": lambda npu, x: npu.npu_quantize(x, x, None, torch.qint8),
    "scales holds a 0": lambda npu, x: npu.npu_quantize(x, 0 * x[0], None, torch.qint8),
}


@pytest.mark.parametrize("words", REFUSALS)
def test_a_refusal_is_a_runtime_error_too(npu, words):
    x, call = torch.ones(2, 8), REFUSALS[words]
    attempts = [(call, x), (call, x.clone().requires_grad_()), (compiled(call), x)]
    if words != "scales holds a 0":
        attempts.append((call, x.to("meta")))
    for function, source in attempts:
        with pytest.raises(RuntimeError, match=words) as refusal:
            function(npu, source)
        assert type(refusal.value) is foothill.AclError
        assert isinstance(refusal.value, ValueError)
        assert refusal.value.code == 161002


@pytest.mark.parametrize("words", REFUSALS)
def test_a_refusal_in_a_whole_graph_names_its_cause(npu, words):
    with pytest.raises(RuntimeError, match=words):
        compiled(REFUSALS[words], fullgraph=True)(npu, torch.ones(2, 8))


def test_compiled_code_can_catch_a_refusal(npu):
    def function(x):
        try:
            return REFUSALS["dst_type is"](npu, x)
        except RuntimeError as refusal:
            return refusal.code, str(refusal).partition(" ")[0]

    assert compiled(function)(torch.ones(2, 8)) == (161002, "dst_type")


def test_other_names_and_other_libraries():
    source = """
        import importlib.util, foothill
        first = foothill.torch.install_npu()
        import torch_npu
        assert torch_npu is first is foothill.torch.install_npu(fallback={"npu_swiglu": 1})
        assert torch_npu.npu_swiglu == 1 and importlib.util.find_spec("torch_npu")
        from transformers import LlamaForCausalLM
        from diffusers import AutoencoderKLCogVideoX
        try:
            torch_npu.npu_mla_prolog
        except AttributeError as error:
            print(error)
    """
    assert "torch_npu.npu_mla_prolog = your_function, or pass it in" in run_python(source)


@pytest.mark.parametrize("mock", ["mock.MagicMock()", "types.ModuleType('torch_npu')"])
def test_a_mock_keeps_the_rest(mock):
    source = f"""
        import importlib.util, sys, types, torch, foothill
        from unittest import mock
        sys.modules["torch_npu"] = before = {mock}
        before.npu_swiglu = 7
        torch.library.define("npu::npu_rms_norm", "(Tensor x) -> Tensor")
        assert foothill.torch.install_npu() is before and importlib.util.find_spec("torch_npu")
        calls = [npu.npu_rms_norm for npu in (before, torch.ops.npu)]
        for call in (*calls, *(each.default for each in calls)):
            print(before.npu_swiglu, call(torch.ones(1), torch.ones(1), 3)[0].item())
    """
    assert run_python(source).split() == ["7", "0.5"] * 4


def test_a_real_torch_npu_is_not_shadowed(tmp_path, monkeypatch):
    (tmp_path / "torch_npu.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    real = __import__("torch_npu")
    with refused("real torch_npu"):
        foothill.torch.install_npu()
    assert sys.modules.pop("torch_npu") is real
