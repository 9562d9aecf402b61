import numpy as np
import pytest
import torch
from support import F32, FLOATS, accuracy, normal, sized, to_torch

import foothill
from foothill import reference
from foothill.ops.swiglu import swiglu_backward

pytestmark = pytest.mark.contract

both = pytest.mark.parametrize("module", [foothill, reference])


@both
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_against_pytorch(module, axis):
    x = to_torch(normal((4, 6, 38)))
    a, b = x.chunk(2, axis)
    torch.testing.assert_close(module.swiglu(x, axis), torch.nn.functional.silu(a) * b)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_gate_over_its_range(dtype, isa):
    a = np.concatenate([np.linspace(-120, 120, sized(200_001, 501)), [6e4, -6e4, 1e-30, np.inf]])
    x, grad = np.stack([a, np.ones_like(a)]).astype(dtype), np.ones((1, a.size), dtype)
    assert accuracy.swiglu(foothill.swiglu(x, 0), x, 0).passed
    assert accuracy.swiglu_backward(swiglu_backward(grad, x, 0), grad, x, 0).passed


@both
@pytest.mark.parametrize("shape", [(0, 4), (3, 0), (0,)])
def test_empty(module, shape):
    assert module.swiglu(np.zeros(shape, F32)).shape == (*shape[:-1], shape[-1] // 2)
