import numpy as np
import pytest
from support import F32, FLOATS, QUANTIZED, accuracy, assert_same_bytes, normal, sized

import foothill
from foothill import reference
from foothill.reference.rounding import values_of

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


@both
def test_a_row_that_is_not_finite_shows_in_its_scale_alone(module):
    y, scales = module.dynamic_quant(np.float32([[1, np.nan], [1, np.inf], [127, 3]]))
    np.testing.assert_array_equal(scales, [np.nan, np.inf, 1])
    assert y.tolist() == [[0, 0], [0, 0], [127, 3]]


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
