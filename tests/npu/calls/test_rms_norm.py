"""What the records cannot show of the RMSNorm calls: their exact bytes, and their kernels."""

import numpy as np
import pytest
import torch
from support import (
    FLOATS,
    assert_same_bytes,
    normal,
    refused,
    to_torch,
    uniform,
)
from torch.utils._python_dispatch import TorchDispatchMode

import foothill
from foothill.reference import rounding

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


def test_empty_tensors(npu):
    assert npu.npu_rms_norm(torch.ones(0, 3), torch.ones(3))[1].shape == (0, 1)
    assert npu.npu_rms_norm(torch.ones(2, 0), torch.ones(0))[1].isnan().all()


def test_the_page_s_limits_bind_only_the_call_that_it_describes(npu):
    x = torch.ones(2, 8)
    with foothill.product("950"), refused("axis is 3"):
        npu.npu_add_rms_norm_quant(x, x, x[0], x[0], None, axis=3)
    with foothill.product("200i"):
        y = npu.npu_rms_norm(npu.npu_add_rms_norm(x, x, x[0])[0], x[0])[0]
        assert npu.npu_quantize(y, x[0], None, 1).tolist() == x.tolist()
        with refused("200i"):
            npu.npu_add_rms_norm_quant(x, x, x[0], x[0], None)


def test_a_violation_of_the_page_is_counted_once(npu, monkeypatch):
    monkeypatch.setattr("foothill.core.violations._tallies", {})
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "warn")
    x = torch.ones(2, 8)
    with foothill.product("a2"):
        npu.npu_add_rms_norm_quant(x, x, x[0], x[0], None)
    assert "violated 1 limit of Atlas A2, in 1 call." in foothill.core.violations.report()


def test_the_backward_uses_its_kernel_under_a_dispatch_mode(npu):
    operators = []

    class Recording(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            operators.append(operator)
            return operator(*args, **(kwargs or {}))

    x, gamma, grad = (to_torch(normal(shape)).requires_grad_() for shape in [(9, 70), 70, (9, 70)])
    y, _ = npu.npu_rms_norm(x, gamma)
    expected = torch.autograd.grad(y, (x, gamma), grad, retain_graph=True)
    with Recording():
        actual = torch.autograd.grad(y, (x, gamma), grad)
    computing = [operator for operator in operators if not operator.is_view]
    assert computing == [torch.ops.foothill.rms_norm_backward.default]
    assert_same_bytes(actual, expected)
