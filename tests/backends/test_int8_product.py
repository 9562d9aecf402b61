"""The CPU's int8 product, which the composites use for a few rows, or where PyTorch's is slow."""

import numpy as np
import pytest
from support import LAYOUTS, laid_out

import foothill
from foothill.backends import cpu
from foothill.core import tensor


def product(x, weight, sums):
    views = [tensor.read("operand", array) for array in (x, weight, sums)]
    cpu.int8_product(*[view.spec for view in views]).run(*[view.address for view in views])
    return sums


@pytest.mark.parametrize(
    ("rows", "depth", "width"),
    [
        (1, 1, 2),
        (1, 67, 130),
        (2, 8, 64),
        (4, 14, 65),
        (5, 131, 7),
        (69, 73, 200),
        (7, 150, 1100),
        (1, 9, 8300),
        (3, 1500, 300),
    ],
)
@pytest.mark.parametrize("is_transposed", [False, True])
def test_it_is_exact_and_stays_within_its_operands(rows, depth, width, is_transposed, isa):
    chance = np.random.default_rng(depth)
    x, weight = (chance.integers(-128, 128, s, np.int8) for s in [(rows, depth), (depth, width)])
    expected = x.astype(np.int64) @ weight
    for threads, layout in zip((1, 3), ("before a fence", "after a fence"), strict=True):
        foothill.set_num_threads(threads)
        placed = laid_out(weight.T, layout).T if is_transposed else laid_out(weight, layout)
        sums = LAYOUTS[layout](expected.shape, np.dtype(np.int32))
        np.testing.assert_array_equal(product(laid_out(x, layout), placed, sums), expected)
    part = weight.T.copy()[1:, :].T if is_transposed else weight[:, 1:]
    np.testing.assert_array_equal(
        product(x, part, np.empty(expected[:, 1:].shape, np.int32)), expected[:, 1:]
    )


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("rows", [2, 7])
def test_the_longest_sum_of_the_largest_values(rows, order, isa):
    x = np.resize(np.int8([-128, 127]), (rows, 1)).repeat(2**17 - 1, axis=1)
    weight = np.array(x.T, order=order)
    sums = product(x, weight, np.empty((rows, rows), np.int32))
    np.testing.assert_array_equal(sums, x.astype(np.int64) @ weight)
