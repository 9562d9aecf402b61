"""The checks that judge the kernels must be able to fail."""

import numpy as np
import pytest
from samples import each_sample, each_small_sample
from support import F32, accuracy, bits, normal, refused

import foothill
from foothill import reference
from foothill.core.plans import Plan
from foothill.golden import operators
from foothill.reference import rounding


@each_sample(lambda sample: "rounding" not in sample.options)
def test_right_results_pass_and_one_wrong_element_fails(sample):
    results = list(map(np.array, sample()))
    assert sample.verdict(results).outside == 0
    for spoiled, result in enumerate(results, 1):
        bits(result).reshape(-1)[-1:] ^= 1 << (8 * result.itemsize - 4)
        assert sample.verdict(results).outside == spoiled


@each_small_sample(lambda sample: sample.record.golden)
def test_a_tolerance_and_a_reference_run_no_kernel(sample, monkeypatch):
    monkeypatch.setattr(sample.record.operator, "kernel", None)
    monkeypatch.setattr(Plan, "launch", property(pytest.fail))
    operator = operators.OPERATORS[sample.record.name]
    results = operators.evaluate(operator, sample.arrays | sample.options, by_reference=True)
    assert all(result.tolerance.steps <= 64 for result in results.values())


def test_a_neighbouring_code_passes_only_near_a_tie():
    x, gamma = np.ones(2, F32), np.array([2.500001, 2.5001], F32)
    for codes, outside in [([3, 3], 0), ([2, 3], 0), ([3, 2], 1)]:
        results = np.int8(codes), None, x
        assert (
            accuracy.add_rms_norm_quant(results, x, 0 * x, gamma, 1, epsilon=0).outside == outside
        )


@pytest.mark.parametrize(("dtype", "tie"), [("bfloat16", 2**-8), ("float8_e4m3fn", 2**-4)])
def test_the_reference_rounds_once(dtype, tie):
    assert rounding.nearest(np.array([1 + tie, 1 + tie + 1e-12]), dtype).tolist() == [
        1,
        1 + 2 * tie,
    ]


def test_unrounded_results():
    x = normal(3)
    assert reference.normf(2, [1, 1], rounded=False) == 2**0.5
    assert reference.exp_segsum(x, rounded=False).dtype == np.float64
    with refused("out", "rounded=False"):
        reference.exp_segsum(x, out=foothill.exp_segsum(x), rounded=False)


def test_errors_are_measured_against_unrounded_values():
    assert 0.1 < accuracy.normf(np.float32(2**0.5), 2, [1, 1]).worst_ulps < 0.5
