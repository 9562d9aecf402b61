import itertools

import numpy as np
import pytest
import torch
from kernel_records import RECORDS
from kernel_records.add_rms_norm_quant import full_call
from samples import Sample
from support import (
    BF16,
    F16,
    F32,
    FLOATS,
    QUANTIZED,
    accuracy,
    assert_same_bytes,
    normal,
    refused,
    sized,
    to_torch,
    uniform,
)

import foothill
from foothill import add_rms_norm_quant, reference
from foothill.reference.rounding import values_of

pytestmark = pytest.mark.contract

I32 = np.dtype(np.int32)
INPUT_TYPES = [
    *[(x, F32, zero_point) for x in (F16, BF16) for zero_point in (I32, F32)],
    *[(x, x, x) for x in FLOATS],
]
both = pytest.mark.parametrize(
    "operator",
    [add_rms_norm_quant, reference.add_rms_norm_quant],
    ids=["foothill", "foothill.reference"],
)


def quant(*args, **options):
    return Sample.of(RECORDS["add_rms_norm_quant"], full_call(*map(type_names, args), **options))


def type_names(value):
    return value.name if isinstance(value, np.dtype) else value


def check(*args, **options):
    verdict = accuracy.add_rms_norm_quant(add_rms_norm_quant(*args, **options), *args, **options)
    assert verdict.passed, verdict
    return verdict


@pytest.mark.parametrize(("x", "scale", "zero_point"), INPUT_TYPES)
@pytest.mark.parametrize("output", QUANTIZED)
@pytest.mark.parametrize("div_mode", [True, False])
def test_every_type_row(x, scale, zero_point, output, div_mode):
    shape, power = (sized(97, 3), 1031), 1 if div_mode else -1
    scales = [(uniform(1031, 0.01, 0.05, seed=seed) ** power).astype(scale) for seed in (4, 5)]
    zeros = [uniform(1031, -20, 20, zero_point, seed) for seed in (6, 7)]
    inputs = normal(shape, x, 1), normal(shape, x, 2), normal(1031, x, 3), scales[0], zeros[0]
    with foothill.product("950"):
        verdict = check(
            *inputs, scales2=scales[1], zero_points2=zeros[1], div_mode=div_mode, dtype=output
        )
    assert verdict.elements == 2 * shape[0] * 1031
    assert verdict.is_rarely_misrounded


@pytest.mark.parametrize(
    "width", [*range(1, 35), 511, 512, 513, 16384, 16385, sized(1_000_003, 50_003)]
)
def test_widths(width, isa):
    sample = quant((3, width), 1, FLOATS[width % 3], list(QUANTIZED)[width % 4])
    check(**sample.arrays, **sample.options)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("output", QUANTIZED)
def test_stepwise_against_its_reference(dtype, output):
    sample = quant((sized(200, 10), 1031), 1, dtype, output, rounding="stepwise")
    *actual, x = sample()
    *expected, exact_x = reference.add_rms_norm_quant(**sample.arrays, **sample.options)
    assert_same_bytes(x, exact_x)
    assert np.mean(np.array(actual).view(np.uint8) != np.array(expected).view(np.uint8)) <= 1e-4


@both
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("rounding", ["fused", "stepwise"])
def test_against_pytorch(operator, dtype, rounding):
    arrays = quant((sized(200, 10), 1031), 1, dtype, "int8").map(to_torch).arrays
    x1, x2, gamma, beta, scales, zeros, _ = arrays.values()
    step = x1.dtype if rounding == "stepwise" else torch.float32
    x = x1.to(step) + x2.to(step)
    y = torch.nn.functional.rms_norm(x.float(), [1031], eps=1e-6).to(step) * gamma + beta
    expected = (y.float() / scales + zeros).round().clamp(-128, 127).to(torch.int8)
    y1, y2, x_out = operator(x1, x2, gamma, scales, zeros, beta=beta, rounding=rounding)
    assert y2 is None
    assert torch.equal(x_out, x1 + x2)
    assert (y1 != expected).float().mean() <= 1e-4


@both
def test_page_example(operator):
    x, row = np.zeros((64, 2), F16), np.ones(2, F32)
    y1, _, _ = operator(x, x, x[0], row, np.full(2, 100, I32))
    assert y1.ravel().tolist() == [100] * 128


@both
@pytest.mark.parametrize(
    ("x1", "x2", "dtype", "gamma", "scale", "options", "expected"),
    [
        ([200] * 2048, 200, F16, 1, 1 / 64, {}, 64),
        ([7, 8], 0, BF16, 1, 1, {"dtype": "float8_e4m3fn"}, 1.125),
        ([7, 8], 0, BF16, 1, 1, {"dtype": "float8_e4m3fn", "rounding": "stepwise"}, 1),
        ([1], 0, F16, 1024, 1, {"dtype": "float8_e5m2"}, 1024),
        ([1], 0, F16, 1024, 1, {"dtype": "float8_e4m3fn"}, 448),
        ([1], 0, F16, 8, 0.25, {}, 32),
        ([1], 0, F16, 8, 0.25, {"div_mode": False}, 2),
        # 41 * (1 / 82) falls short of the tie, and 123 * (1 / 82) of the next.
        ([1], 0, F32, 123, 82, {"epsilon": 0}, 2),
        ([60000], 60000, F16, 5, 1, {}, 5),
    ],
)
def test_known_values(operator, x1, x2, dtype, gamma, scale, options, expected):
    x1 = np.array(x1, dtype)
    y1, _, _ = operator(x1, np.full_like(x1, x2), np.full_like(x1, gamma), scale, **options)
    assert values_of(y1)[-1] == expected


def converted(operator, values, dtype):
    """With a row of ones, q is gamma."""
    ones, gamma = np.ones(len(values), F32), np.array(values, F32)
    return operator(ones, 0 * ones, gamma, 1, epsilon=0, dtype=dtype)[0]


@both
@pytest.mark.parametrize(
    ("dtype", "pairs"),
    [
        ("int8", {0.5: 0, 1.5: 2, 2.5: 2, -2.5: -2, 127.5: 127, -129: -128, 1e30: 127}),
        ("int8", {np.inf: 127, -np.inf: -128, np.nan: 0}),
        ("float8_e4m3fn", {17: 16, 19: 20, 0.3: 0.3125, np.inf: 448, -1e9: -448, np.nan: np.nan}),
        ("float8_e5m2", {9: 8, 11: 12, 61440: 57344, -np.inf: -57344, np.nan: np.nan}),
        ("hifloat8", {8.5: 9, -8.5: -9, 40960: 32768, -np.inf: -32768, np.nan: np.nan}),
    ],
)
def test_ties_and_saturation(operator, dtype, pairs, isa):
    result = values_of(converted(operator, list(pairs), dtype))
    np.testing.assert_array_equal(result, list(pairs.values()))


@both
@pytest.mark.parametrize("dtype", ["float8_e5m2", "float8_e4m3fn"])
def test_float8_conversion_matches_pytorch_around_every_tie(operator, dtype, isa):
    coarse = np.arange(1, 0x7F80, dtype=np.uint32) << 16
    values = np.concatenate([coarse - 1, coarse, coarse + 1]).view(F32)
    values, limit = np.concatenate([values, -values]), torch.finfo(getattr(torch, dtype)).max
    expected = torch.from_numpy(values).clamp(-limit, limit).to(getattr(torch, dtype))
    assert_same_bytes(converted(operator, values, dtype), expected)


@pytest.mark.parametrize("dtype", [F16, BF16])
def test_x_is_exact_for_every_value(dtype, isa):
    x1 = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(-1, 64)
    for x2 in (x1, np.roll(x1, 1), np.random.default_rng(0).permuted(x1)):
        expected = (to_torch(x1) + to_torch(x2)).double()
        x = add_rms_norm_quant(x1, x2, np.ones(64, dtype), 1)[2]
        np.testing.assert_array_equal(values_of(x), expected)


@pytest.mark.parametrize("size", [1e-44, 1e-38, 1e-30, 1e-22, 1e-19, 1e18, 1e19, 1e30, 5e37])
@pytest.mark.parametrize("width", [5, 1031, 20_000])
def test_squares_that_leave_float32(size, width, isa):
    x = (normal((3, width), np.float64) * size).astype(F32)
    check(x, 0 * x, np.ones(width, F32), 1 / 30, epsilon=0)


def test_bad_rows_keep_to_themselves():
    x = normal((4, 40))
    x[0, 3], x[1, 39], x[2] = np.nan, np.inf, 0
    for output, epsilon in itertools.product(QUANTIZED, [0, 1e-6]):
        check(x, x, normal(40), 0.1, 3, dtype=output, epsilon=epsilon)


@pytest.mark.parametrize("scale_shape", [(3, 4, 8), (8,), (1, 8), (1, 1, 8), (1,), (), (1, 1)])
def test_several_normalised_dimensions(scale_shape):
    x, gamma = normal((5, 3, 4, 8)), normal((3, 4, 8), BF16)
    scales = np.asarray(uniform(scale_shape, 0.01, 0.05))
    flat = [np.broadcast_to(parameter, gamma.shape).ravel() for parameter in (gamma, scales)]
    expected = add_rms_norm_quant(x.reshape(5, 96), x.reshape(5, 96), *flat)[0]
    assert_same_bytes(add_rms_norm_quant(x, x, gamma, scales)[0].reshape(5, 96), expected)
    check(x, x, gamma, scales)


@both
def test_gamma_may_have_leading_ones(operator):
    x, gamma = normal((5, 8)), normal(8)
    assert_same_bytes(operator(x, x, gamma[None, None], 0.1), operator(x, x, gamma, 0.1))


@both
@pytest.mark.parametrize("shape", [(0, 7168), (3, 0), (2, 0, 4)])
def test_empty(operator, shape):
    x, row = np.zeros(shape, F16), np.ones(shape[-1], F32)
    assert [result.shape for result in operator(x, x, row, row, scales2=row)] == [shape] * 3


@pytest.mark.parametrize(("name", "storage"), QUANTIZED.items())
def test_ways_to_name_the_output_type(name, storage):
    x = normal((2, 8))
    arguments = x, x, x[0], 0.1
    expected = add_rms_norm_quant(*arguments, dtype=name)[0]
    assert expected.dtype == storage
    for dtype in (storage, np.dtype(storage), getattr(torch, np.dtype(storage).name)):
        assert_same_bytes(add_rms_norm_quant(*arguments, dtype=dtype)[0], expected)
    out = None, np.zeros((2, 8), storage), None
    assert_same_bytes(add_rms_norm_quant(*arguments, scales2=0.1, out=out)[:2], [expected] * 2)


@both
@pytest.mark.parametrize("name", ["scales1", "scales2"])
@pytest.mark.parametrize("width", [8, 40_000])
@pytest.mark.cpu_only
def test_zero_scale_writes_nothing(operator, name, width):
    x, scales = normal((3, width)), {key: np.ones(width, F32) for key in ("scales1", "scales2")}
    scales[name][-1] = -0.0
    out = np.zeros(x.shape, np.int8), np.zeros(x.shape, np.int8), np.zeros_like(x)
    with refused(name, "0"):
        operator(x, x, x[0], **scales, out=out)
    assert not any(array.any() for array in out)
    check(x, x, x[0], **scales, div_mode=False)


def test_a_missing_argument_is_reported_first():
    with refused("scales1", code=161001):
        add_rms_norm_quant("bad", 1, normal(2), None)


def test_forms_that_every_path_accepts():
    x, scales = normal((2, 8)), uniform(8, 0.1, 1)
    expected = add_rms_norm_quant(x, x, x[0], 0.25)
    for scale in (np.array(0.25), torch.tensor(0.25, dtype=torch.float64)):
        for operator in (add_rms_norm_quant, reference.add_rms_norm_quant):
            assert_same_bytes(operator(x, x, x[0], scale), expected)
    assert_same_bytes(add_rms_norm_quant(x, x, x[0], 0.25, out=(None, x[0], None)), expected)
    listed = add_rms_norm_quant(x, x.tolist(), x[0].tolist(), scales.tolist())
    assert_same_bytes(listed, add_rms_norm_quant(x, x, x[0], scales))
