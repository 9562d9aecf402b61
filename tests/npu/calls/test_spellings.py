"""The ways to spell a call, and how its refusals arrive, eagerly and compiled."""

import numpy as np
import pytest
import torch
from support import (
    assert_same_bytes,
    compiled,
    normal,
    refused,
    to_torch,
)

import foothill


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


@each_name
def test_the_default_overload(npu, name):
    call = getattr(npu, name)
    assert call.default is getattr(torch.ops.npu, name).default
    assert call.overloads() == ["default"]

    def function(*arguments):
        return getattr(npu, name).default(*arguments)

    for variant in (function, compiled(function, fullgraph=True)):
        assert first(variant(*ARGUMENTS[name])) == FIRST_RESULTS[name]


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
def test_only_tensors_serve_as_tensors(npu):
    for scales in (0.5, [1.0, 0.5], np.ones(2, "f4")):
        with refused("scales", "Tensor"):
            npu.npu_quantize(X, scales, None, torch.qint8)


@through_torch_npu
def test_the_modules_own_types(npu):
    assert (npu.hifloat8, npu.float8_e5m2, npu.float8_e4m3fn) == (290, 291, 292)
    assert (npu.float8_e8m0fnu, npu.float4_e2m1fn_x2, npu.float4_e1m2fn_x2) == (293, 296, 297)
    assert npu.npu_quantize(torch.ones(1), torch.ones(1), None, npu.hifloat8).tolist() == [0x08]
    with refused("dtype is 296"):
        npu.npu_quantize(X, X[0], None, npu.float4_e2m1fn_x2)


# Each takes the module and a tensor of shape (2, 8). The last is found only as the kernel runs.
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
