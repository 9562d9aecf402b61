import numpy as np
import pytest
import torch
from support import F32, FLOATS, accuracy, normal, sized, to_torch

import foothill
from foothill import reference

pytestmark = pytest.mark.contract

both = pytest.mark.parametrize("module", [foothill, reference])


@both
def test_known_values(module):
    y, rstd = module.rms_norm(np.float32([[3, -3], [0, 0]]), np.float32([1, 2]), epsilon=7)
    assert y.tolist() == [[0.75, -1.5], [0, 0]]
    np.testing.assert_allclose(rstd, np.float32([[0.25], [7**-0.5]]), 2**-23)


@both
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("row", [(1031,), (3, 7)])
def test_against_pytorch(module, dtype, row):
    x, gamma = to_torch(normal((sized(50, 3), *row), dtype)), to_torch(normal(row, dtype, 1))
    expected = torch.nn.functional.rms_norm(x.double(), row, gamma.double(), 1e-6)
    torch.testing.assert_close(module.rms_norm(x, gamma)[0], expected.to(x.dtype))


@pytest.mark.parametrize("size", [1e-38, 1e-22, 1e19, 5e37])
def test_squares_that_leave_float32(size):
    x, gamma = (normal((3, 1031), np.float64) * size).astype(F32), normal(1031)
    assert accuracy.rms_norm(foothill.rms_norm(x, gamma, epsilon=0), x, gamma, epsilon=0).passed


@pytest.mark.parametrize("shape", [(0, 4), (3, 0), (1,), (70, 1), (sized(5000, 40), 3, 33)])
def test_the_backward_kernel_against_autograd(shape):
    x, gamma = (to_torch(normal(s, seed=len(s))).requires_grad_() for s in (shape, shape[-1:]))
    grad, wide = to_torch(normal(shape, seed=5)), (x.double(), gamma.double())
    actual = torch.autograd.grad(foothill.rms_norm(x, gamma)[0], (x, gamma), grad)
    y = wide[0] * (wide[0].square().mean(-1, keepdim=True) + 1e-6).rsqrt() * wide[1]
    expected = torch.autograd.grad(y, (x, gamma), grad.double())
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-4)
