import array
import math

import numpy as np
import pytest
import torch
from support import F32, accuracy, assert_same_bytes, normal, refused, sized, to_torch

import foothill
from foothill import norm, normf, reference

pytestmark = pytest.mark.contract

both = pytest.mark.parametrize("module", [foothill, reference])
INF, NAN = math.inf, math.nan


@both
@pytest.mark.parametrize(
    ("n", "a", "expected"),
    [
        (2, [3, 4, NAN], 5),
        (3, [1e20, 1, 1], 1e20),
        (2, [3e-30, 4e-30], 5e-30),
        (2, [3 * 2.0**-149, 4 * 2.0**-149], 5 * 2.0**-149),
        (2, [3e38, 3e38], INF),
        (2, [NAN, -INF], INF),
        (2, [NAN, 1], NAN),
        (5002, [NAN, *[1] * 5000, INF], INF),
        (5002, [INF, *[1] * 5000, NAN], INF),
        (0, [-7, 1], 7),
        (-3, [-1e-45], 1e-45),
    ],
)
def test_known_values(module, n, a, expected, isa):
    result = module.normf(n, a)
    assert type(result) is np.float32
    assert_same_bytes(result, np.float32(expected))


@pytest.mark.parametrize("n", [*range(1, 34), 1023, 1024, 1025, 70_001, sized(3_000_001, 300_001)])
def test_within_one_ulp_of_hypot(n):
    a = normal(n + 3) * np.float32(10) ** (n % 60 - 30)
    exact = math.hypot(*a[:n].tolist())
    assert abs(float(normf(n, a)) - exact) <= np.spacing(np.float32(exact))


@pytest.mark.cpu_only
def test_long_sums_do_not_drift():
    assert normf(10**8, np.broadcast_to(np.float32(1), 10**8)) == 10_000


@pytest.mark.cpu_only
def test_an_array_of_lengths_equals_the_scalar_calls():
    a = normal(17_000_000)
    a[[16_900_000, 16_950_000]] = NAN, INF
    edges = [k + step for k in (0, 1024, 2**24, 2**24 + 1024) for step in (-1, 0, 1)]
    n = np.array([[*edges, 16_900_001, a.size], [5, 5, -9, *range(7, 7 * 10**6, 690_001)]])
    assert_same_bytes(normf(n, a), np.array([[normf(int(k), a) for k in row] for row in n]))
    assert accuracy.normf(normf(n[1], a[: 7 * 10**6]), n[1], a[: 7 * 10**6]).passed


@both
def test_result_follows_a_and_takes_the_shape_of_n(module):
    a = torch.tensor([3.0, 4.0])
    assert torch.equal(module.normf(2, a), torch.tensor(5.0))
    assert torch.equal(module.normf(np.uint8([[1], [2]]), a), torch.tensor([[3.0], [5.0]]))
    assert module.normf(torch.tensor(2), a.numpy()) == module.normf(np.int32(2), a.numpy()) == 5
    assert module.normf([], [1]).shape == (0,)


@both
@pytest.mark.parametrize("axis", range(-3, 3))
def test_norm_along_each_axis(module, axis):
    a = to_torch(normal(sized((5, 70, 1100), (3, 4, 30))))
    expected = torch.linalg.vector_norm(a.double(), dim=axis).float()
    torch.testing.assert_close(module.norm(a, axis), expected, rtol=2**-23, atol=0)


def test_norm_is_normf_of_each_line():
    a = normal((4, 70_001))
    a[1, 5], a[2, [9, -1]] = NAN, (NAN, -INF)
    assert_same_bytes(norm(a), np.array([normf(line.size, line) for line in a]))


@both
def test_empty_lines_give_zero(module):
    assert module.norm(np.zeros((3, 0), F32)).tolist() == [0, 0, 0]
    assert module.norm(np.zeros((0, 3), F32)).shape == (0,)
    assert module.norm([]) == 0


def test_a_refusal_names_the_type_that_was_given():
    with refused("n is of type array"):
        foothill.normf(array.array("i", [2]), [3.0, 4])
