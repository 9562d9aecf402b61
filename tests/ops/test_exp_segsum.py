import numpy as np
import pytest
import torch
from support import (
    F16,
    F32,
    FLOATS,
    ON_TRITON,
    accuracy,
    assert_same_bytes,
    normal,
    sized,
    to_torch,
    uniform,
)

import foothill
from foothill import exp_segsum, exp_segsum_backward, reference

pytestmark = pytest.mark.contract

both = pytest.mark.parametrize("module", [foothill, reference])
LENGTHS = sized([*range(1, 35), 63, 64, 65, 129, 256, 1031], [1, 2, 3, 17, 64, 259])


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_against_float64(length, dtype):
    x, grad = uniform((2, length), -1, 0.1, dtype), normal((2, length, length), dtype)
    output = exp_segsum(x)
    assert accuracy.exp_segsum(output, x).passed
    assert accuracy.exp_segsum_backward(exp_segsum_backward(grad, output), grad, output).passed


@both
def test_against_pytorch_autograd(module):
    x, grad = to_torch(uniform((2, 3, 70), -0.2, 0)), to_torch(normal((2, 3, 70, 70)))
    exact = x.double().requires_grad_()
    output = (exact.cumsum(-1)[..., :, None] - exact.cumsum(-1)[..., None, :]).exp().tril()
    output.backward(grad.double())
    result = module.exp_segsum(x)
    torch.testing.assert_close(result, output.float(), rtol=2**-22 if ON_TRITON else 2**-23, atol=0)
    torch.testing.assert_close(module.exp_segsum_backward(grad, result), exact.grad.float())


@both
@pytest.mark.parametrize("length", [4, 17, 300])
def test_ones_count_the_terms(module, length):
    ones = np.ones((1, 1, 1, length, length), F32)
    expected = [k * (length - k) for k in range(length)]  # 0, 3, 4, 3 in the page's example
    assert module.exp_segsum_backward(ones, ones).ravel().tolist() == expected


@both
def test_diagonal_and_above_have_no_effect(module, isa):
    grad, output = normal((37, 37)), normal((37, 37), seed=1)
    spoil = np.triu(np.full((37, 37), np.nan, F32))
    expected = module.exp_segsum_backward(grad, output)
    assert_same_bytes(module.exp_segsum_backward(grad + spoil, output + spoil), expected)


@both
@pytest.mark.parametrize("value", [np.inf, np.nan, 1e30])
def test_one_term_reaches_only_its_own_entries(module, value, isa):
    grad, k = np.ones((40, 40), F32), np.arange(40)
    grad[30, 17] = value
    expected = np.where((k > 17) & (k <= 30), value, k * (40 - k)).astype(F32)
    np.testing.assert_array_equal(module.exp_segsum_backward(grad, np.ones_like(grad)), expected)


def test_half_precision_sums_in_float32():
    grad = np.array([[0, 0, 0], [60000, 0, 0], [-60000, 1, 0]], F16)
    assert exp_segsum_backward(grad, np.full_like(grad, 2)).tolist() == [0, 0, -np.inf]


@both
@pytest.mark.parametrize("value", [-np.inf, -1e30, np.nan])
def test_forward_subtracts_nothing(module, value):
    x = uniform(40, -0.1, 0)
    x[0] = value  # which no sum holds
    expected = module.exp_segsum(x)
    assert accuracy.exp_segsum(expected, x).passed
    x[20] = value
    expected[20:, :20] = np.nan if np.isnan(value) else 0
    # A GPU's NaN has other bits, so this compares values.
    np.testing.assert_array_equal(module.exp_segsum(x), expected)


@pytest.mark.parametrize("depth", [340, 360, 800])
def test_a_sum_that_dips_below_float64_and_returns(depth, isa):
    """A running product of exponentials serves at a depth of 340, and would be lost at 800."""
    x = np.float32([0, *[-depth / 10] * 10, *[depth / 10] * 10, 0.5])
    output = exp_segsum(x)
    np.testing.assert_allclose(output[-2:, 0], [1, np.exp(0.5)], 3e-7)
    assert accuracy.exp_segsum(output, x).passed


def test_exp_over_its_range(isa):
    powers = np.concatenate(
        [np.linspace(-110, 90, sized(400_001, 101)), [np.inf, -np.inf, 1e38, 1e-40]]
    )
    x = np.stack([np.zeros_like(powers), powers], -1).astype(F32)
    verdict = accuracy.exp_segsum(exp_segsum(x), x)
    assert verdict.passed
    assert verdict.worst_ulps < (2 if ON_TRITON else 1)


@both
@pytest.mark.parametrize("shape", [(0, 2, 5), (2, 3, 0), (0,)])
def test_empty(module, shape):
    output = module.exp_segsum(np.zeros(shape, F32))
    assert output.shape == (*shape, shape[-1])
    assert module.exp_segsum_backward(output, output).shape == shape
