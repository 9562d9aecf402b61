import numpy as np
import pytest
from support import F32, FLOATS, QUANTIZED, accuracy, assert_same_bytes, normal, sized

import foothill
from foothill import reference
from foothill.reference.rounding import to_type, values_of, values_of_codes

pytestmark = pytest.mark.contract

both = pytest.mark.parametrize("module", [foothill, reference])


@both
@pytest.mark.parametrize(
    ("dtype", "largest"), list(zip(QUANTIZED, [127, 32768, 57344, 448], strict=True))
)
def test_the_largest_magnitude_gets_the_largest_code(module, dtype, largest):
    y, scales = module.dynamic_quant(np.float32([[0, -2, 0], [0, 0, 0]]) * largest, dtype=dtype)
    assert (values_of(y).tolist(), scales.tolist()) == ([[0, -largest, 0], [0, 0, 0]], [2, 0])


@both
def test_ties_go_to_even_after_smoothing(module):
    y, scale = module.dynamic_quant(np.float32([127, 1, 3, 5]), [1, 0.5, 0.5, 0.5])
    assert (y.tolist(), scale.tolist()) == ([127, 0, 2, 2], 1)


@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", QUANTIZED)
@pytest.mark.parametrize("smooths", [False, True])
def test_quotients_beside_every_tie_are_those_of_a_true_division(dtype, smooths, isa):
    levels = np.unique(np.abs(values_of_codes(dtype)))
    levels = levels[levels <= (127 if dtype == "int8" else 57344)]
    ties = np.concatenate([[0, 2.0**-40], (levels[1:] + levels[:-1]) / 2])
    # A row for each size of scale, from subnormal up.
    largest = np.ldexp(np.random.default_rng(0).uniform(1, 2, 256), np.arange(-130, 126))
    largest = largest.astype(F32)[:, None]
    scales = largest / np.float32(levels[-1])
    centres = (ties * scales).astype(F32)
    near = np.hstack([np.nextafter(centres, 0), centres, np.nextafter(centres, largest)])
    x = np.hstack([largest, np.minimum(near, largest), -np.minimum(near, largest)])

    y, found = foothill.dynamic_quant(x, np.ones_like(x[0]) if smooths else None, dtype=dtype)
    quotients = x / np.where(scales == 0, 1, scales)
    assert_same_bytes((y, found), (to_type(quotients.astype(np.float64), dtype), scales[:, 0]))


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_largest_magnitude_is_found_in_any_column(dtype, isa):
    x = (1 - 255 * np.eye(150)).astype(dtype)
    y, scales = foothill.dynamic_quant(x)
    assert (y.tolist(), scales.tolist()) == ((-127 * np.eye(150)).tolist(), [2] * 150)


@both
def test_a_row_that_is_not_finite_shows_in_its_scale_alone(module):
    y, scales = module.dynamic_quant(np.tile(np.float32([[1, np.nan], [1, np.inf], [127, 3]]), 40))
    np.testing.assert_array_equal(scales, [np.nan, np.inf, 1])
    assert y.tolist() == [[0, 0] * 40, [0, 0] * 40, [127, 3] * 40]


@both
@pytest.mark.parametrize("shape", [(0, 4), (3, 0)])
def test_empty(module, shape):
    x = np.zeros(shape, F32)
    for y, scales, *_ in (
        module.dynamic_quant(x),
        module.add_rms_norm_dynamic_quant(x, x, np.ones(shape[1], F32)),
    ):
        assert (y.shape, scales.tolist()) == (shape, [0] * shape[0])


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_width_with_the_residual_in_place(dtype):
    for width in sized([*range(1, 140), 1100], [1, 33]):
        call = {
            "x1": normal((3, width), dtype),
            "x2": normal((3, width), dtype, 1),
            "gamma": normal(width),
        }
        assert accuracy.dynamic_quant(foothill.dynamic_quant(call["x1"]), call["x1"]).passed
        results = foothill.add_rms_norm_dynamic_quant(**call)
        assert accuracy.add_rms_norm_dynamic_quant(results, **call).passed
        assert_same_bytes(
            foothill.add_rms_norm_dynamic_quant(**call, out=(None, None, call["x2"])), results
        )


@pytest.mark.parametrize("size", [2.0**-100, 2.0**100])
def test_squares_beyond_float32(size):
    x, gamma = normal((3, 70)), normal(70, seed=1)
    expected = foothill.add_rms_norm_dynamic_quant(x, x, gamma, epsilon=0)
    x = x * np.float32(size)
    y, scales, _ = foothill.add_rms_norm_dynamic_quant(x, x, gamma, epsilon=0)
    assert_same_bytes(y, expected[0])
    np.testing.assert_allclose(scales, expected[1], 1e-6)
