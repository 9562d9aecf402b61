"""Views, batches and the row kernel's variants, on inputs that Triton's interpreter can afford.

A GPU need not give the same bytes for other strides, so these go by the accuracy clauses.
"""

from dataclasses import replace

import numpy as np
import pytest
import torch
from samples import SMALL_SAMPLES, each_small_sample
from support import (
    F32,
    F64,
    FLOATS,
    GUARDED_LAYOUTS,
    LAYOUTS,
    ON_TRITON,
    accuracy,
    assert_guards_intact,
    assert_same_bytes,
    laid_out,
    normal,
    to_torch,
    uniform,
)

import foothill
from foothill import ops
from foothill.reference import rounding

pytestmark = pytest.mark.contract

each_sample = each_small_sample()


def assert_accurate(sample, results):
    assert sample.verdict(results).passed


@each_sample
def test_views_and_the_bytes_around_them(sample):
    outlines = sample()
    for layout, make in LAYOUTS.items():
        views = sample.map(lambda array, name=layout: laid_out(array, name))
        takes_out = sample.takes_out and all(result.ndim for result in outlines)
        out = [make(result.shape, result.dtype) for result in outlines] if takes_out else None
        assert_accurate(sample, views(out))
        for array in out if out and layout in GUARDED_LAYOUTS else []:
            assert_guards_intact(array)


@each_sample
def test_broadcast_inputs_and_special_values(sample):
    spread = sample.map(lambda array: np.broadcast_to(array[:1], array.shape), sample.data)
    for variant in (spread, sample.with_special_values()):
        assert_accurate(variant, variant())


@each_small_sample(lambda sample: sample.is_batched)
def test_a_row_does_not_depend_on_its_batch(sample):
    alone = sample.map(lambda array: array[:1], sample.data)
    alone = replace(alone, options=sample.options | sample.declared().for_any_batch())
    assert_same_bytes(alone(), [result[:1] for result in sample()])


@pytest.mark.parametrize("name", ["two axes", "wide"])
def test_residual_in_place(name):
    sample = SMALL_SAMPLES[f"add_rms_norm_quant {name}"].map(np.copy)
    expected = sample()
    assert_same_bytes(sample([None, None, sample.arrays["x2"]]), expected)


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.uint16])
def test_prefixes_equal_the_scalar_calls(dtype):
    a = normal(40_000)
    a[[39_000, 39_600]] = np.nan, np.inf
    n = np.array([0, 1, 511, 512, 513, 33_000, 39_001, 40_000], dtype)
    assert_same_bytes(
        foothill.normf(n, a), np.array([foothill.normf(int(count), a) for count in n])
    )
    assert accuracy.normf(foothill.normf(n, a), n, a).passed


def test_what_only_values_can_show():
    x = np.float32([3, -4])
    calls = (
        lambda: foothill.normf([2, 3], x),
        lambda: foothill.add_rms_norm_quant(x, x, abs(x), 0)[0],
    )
    for call, answer in zip(calls, ([5, np.nan], [127, -128]), strict=True):
        if ON_TRITON:
            np.testing.assert_array_equal(call(), answer)
        else:
            with pytest.raises(foothill.AclError):
                call()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("width", [33, 8200])
def test_the_row_kernels_variants(dtype, width):
    x1, x2, gamma = normal((3, width), dtype), normal((3, width), dtype, 1), normal(width, dtype, 2)
    a, b, weight = map(to_torch, (x1, x2, gamma))
    *added, total = ops.rms_norm.add_rms_norm(a, b, weight)
    assert torch.equal(total, a + b)
    for (y, rstd), x in [(added, a.double() + b), (foothill.rms_norm(a, weight), a.double())]:
        exact = (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
        torch.testing.assert_close(rstd, exact.float(), rtol=2**-21, atol=0)
        torch.testing.assert_close(y, (x * exact * weight).to(a.dtype))
    for axis, scales in [(1, uniform(width, 0.01, 0.1)), (0, uniform((3, 1), 0.01, 0.1))][
        : 1 + (width < 99)
    ]:
        expected = rounding.to_type((x1.astype(F32) / scales).astype(F64), "float8_e4m3fn")
        assert_same_bytes(
            ops.quantize.quantize(a, to_torch(scales).flatten(), None, "float8_e4m3fn", axis, True),
            expected,
        )
