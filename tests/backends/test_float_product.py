"""The CPU's product of a few rows and a transposed weight, against the formula in float64."""

import numpy as np
import pytest
from support import BF16, F16, F32, LAYOUTS, assert_same_bytes, laid_out, normal

import foothill
from foothill.backends import cpu
from foothill.backends.cpu import settings
from foothill.core import dtypes, tensor

SUMMED = 2.0**-18  # of the largest result

# Rows, depth and width.
SIZES = [
    (1, 2, 1),
    (1, 576, 48),
    (2, 70, 7),
    (3, 160, 37),
    (7, 34, 100),
    (37, 96, 19),
    (1, 4128, 130),
]


def product(
    x,
    weight,
    scales=None,
    group_size=2**20,
    *,
    is_int4=False,
    rounds=False,
    dtype=F32,
    layout="before a fence",
):
    """The weight's columns are dense, whatever the layout of the others."""
    columns = weight.swapaxes(-1, -2)
    if is_int4:
        columns = columns[..., ::2] & 15 | columns[..., 1::2] << 4
    columns = laid_out(columns, layout if "fence" in layout else "after a fence")
    out = LAYOUTS[layout]((*x.shape[:-1], weight.shape[-1]), np.dtype(dtype))
    scales = None if scales is None else laid_out(scales.T, layout).T
    arrays = laid_out(x, layout), columns.swapaxes(-1, -2), scales, out
    views = [None if array is None else tensor.read("operand", array) for array in arrays]
    if is_int4:
        views[1] = views[1].retyped(dtypes.INT4_PAIRS)
    launch = cpu.float_product(*[view and view.spec for view in views], group_size, rounds)
    launch.run(*[view.address if view else 0 for view in views])
    return out


def formula(x, weight, scales=None, group_size=2**20):
    weight = weight.astype("f8")
    if scales is not None:
        weight = weight * scales.astype("f8")[np.arange(weight.shape[-2]) // group_size]
    with np.errstate(invalid="ignore"):
        return (x.astype("f8")[..., None] * weight[..., None, :, :]).sum(-2)


def codes(shape, bits):
    return np.random.default_rng(bits).integers(-(2 ** (bits - 1)), 2 ** (bits - 1), shape, "i1")


def assert_close(actual, exact):
    np.testing.assert_allclose(actual, exact, rtol=0, atol=SUMMED * np.abs(exact).max())


def check_every_way(*operands, **options):
    foothill.set_num_threads(1)
    assert_close(first := product(*operands, **options), formula(*operands))
    foothill.set_num_threads(3)
    for layout in ("after a fence", "transposed"):
        assert_same_bytes([product(*operands, **options, layout=layout)], [first])


@pytest.mark.parametrize(("rows", "depth", "width"), [(1, 1, 1), (5, 33, 3), *SIZES])
@pytest.mark.parametrize("dtype", [F16, BF16, F32])
def test_a_float_weight(rows, depth, width, dtype, isa):
    check_every_way(normal((rows, depth), F32), normal((depth, width), dtype, 1))


@pytest.mark.parametrize(("rows", "depth", "width"), SIZES)
@pytest.mark.parametrize(("dtype", "group_size"), [(F16, 32), (BF16, 96), (F32, 2**20)])
@pytest.mark.parametrize("bits", [4, 8])
def test_an_integer_weight(rows, depth, width, dtype, group_size, bits, isa):
    x, scales = normal((rows, depth), dtype), normal((-(-depth // group_size), width), dtype, 1)
    check_every_way(x, codes((depth, width), bits), scales, group_size, is_int4=bits == 4)


def test_batches(isa):
    check_every_way(normal((2, 3, 5, 400), F16), normal((2, 3, 400, 70), F16, 1))
    x, scales = normal((3, 2, 64), F16), normal((2, 40), F16, 1)
    check_every_way(x, codes((3, 64, 40), 4), scales, 32, is_int4=True)


def test_the_widest_vectors():
    """Under `make test-arm`, this is the test that runs NEON's own instructions."""
    settings.set_isa([isa for isa in settings.supported_isas() if isa != "avx512"][-1])
    x, scales = normal((7, 160), F16), normal((5, 37), F16, 1)
    check_every_way(x, normal((160, 37), F16, 2))
    for bits in (4, 8):
        check_every_way(x, codes((160, 37), bits), scales, 32, is_int4=bits == 4)


@pytest.mark.parametrize("dtype", [F16, BF16, F32])
def test_only_float32_is_rounded_to_float16(dtype, isa):
    x, weight = normal((3, 50), dtype), normal((50, 9), dtype, 1)
    if dtype == BF16:
        x *= BF16.type(2.0**20)
    rounded = [array.astype(F16) if dtype == F32 else array for array in (x, weight)]
    assert_close(product(x, weight, rounds=True), formula(*rounded))


@pytest.mark.parametrize("dtype", [F16, BF16])
def test_the_result_is_rounded_once(dtype, isa):
    x, weight = codes((3, 50), 8).astype(F16), codes((50, 37), 4).astype(F16)
    assert_same_bytes([product(x, weight, dtype=dtype)], [formula(x, weight).astype(dtype)])


@pytest.mark.parametrize("largest", [1 - 2.0**-24, -1 + 2.0**-24, -1.0, 0.0])
def test_the_extremes_of_int4_overflow_no_integer(largest, isa):
    x, weight = np.full((1, 64), largest, F32), np.int8([[-8, 7] * 8] * 64)
    operands = x, weight, np.ones((2, 16), F32), 32
    assert_close(product(*operands, is_int4=True), formula(*operands))


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("exponent", [-125, -101, -99, 0, 99, 101, 125])
def test_x_may_have_any_magnitude(exponent, bits, isa):
    """Steps differ in size too, and the scales make up for it."""
    sizes = 2.0 ** np.array([exponent, 0, -exponent // 4])
    x = (normal((2, 96), F32) * sizes.repeat(32)).astype(F32)
    scales = np.ones((3, 32)) / sizes[:, None] / (128 if exponent < 0 else 1)
    operands = x, codes((96, 32), bits), scales.astype(F32), 32
    assert_close(product(*operands, is_int4=bits == 4), formula(*operands))


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("special", [np.inf, -np.inf, np.nan])
def test_infinity_and_nan_spread_as_in_the_formula(special, bits, isa):
    x, scales = normal((2, 64), F16), normal((2, 37), F16, 1)
    x[1, 40] = special
    operands = x, codes((64, 37), bits), scales, 32
    actual, exact = product(*operands, is_int4=bits == 4), formula(*operands)
    assert_close(actual[0], exact[0])
    np.testing.assert_array_equal(actual[1], exact[1])
