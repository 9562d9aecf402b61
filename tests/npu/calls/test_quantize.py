"""npu_quantize's types, axis rules and parameter shapes, against its formula in NumPy."""

import numpy as np
import pytest
import torch
from support import (
    BF16,
    F32,
    FLOATS,
    LAYOUTS,
    assert_same_bytes,
    laid_out,
    normal,
    refused,
    sized,
    to_torch,
    uniform,
)

import foothill
from foothill import ops
from foothill.npu.calls.table import FUNCTIONS
from foothill.reference import rounding


@pytest.fixture
def quantize(npu):
    return npu.npu_quantize


def formula(x, scales, zeros, dtype, axis=-1, div_mode=True):
    """The parameters lie along `axis`."""
    x = np.moveaxis(x.astype(F32), axis, -1)
    scales, zeros = (np.asarray(array).astype(F32).ravel() for array in (scales, zeros))
    with np.errstate(all="ignore"):
        q = (x / scales if div_mode else x * scales) + zeros
    lowest, highest = (-8, 7) if dtype == "int4" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    whole = np.rint(np.where(np.isnan(q), 0, q).astype(np.float64))
    codes = np.moveaxis(np.clip(whole, lowest, highest).astype(np.int64), -1, axis)
    if dtype != "int4":
        return codes.astype(dtype)
    nibbles = (codes & 15).reshape(*codes.shape[:-1], codes.shape[-1] // 8, 8)
    return (nibbles << 4 * np.arange(8)).sum(-1).astype(np.uint32).view(np.int32)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual.numpy(), expected, strict=True)


SPELLINGS = {
    "int8": [torch.int8, 1, torch.qint8, 12],
    "uint8": [torch.uint8, 0, torch.quint8, 13],
    "int32": [torch.int32, 3, torch.qint32, 14],
    "int4": [torch.quint4x2, 16],
}
each_output = pytest.mark.parametrize("output", SPELLINGS)


@each_output
@pytest.mark.parametrize("div_mode", [True, False])
def test_every_type_and_every_name_for_it(quantize, output, div_mode):
    scales, size = uniform(72, 0.5, 2), 4 if output == "int4" else 90
    zero_points = [uniform(72, -128, 128, np.int8), uniform(72, 0, 256, np.uint8)]
    zero_points += [uniform(72, -3, 3, dtype) for dtype in (np.int32, BF16)]
    for dtype in FLOATS:
        x = (normal((3, 72)) * size).astype(dtype)
        for zeros in zero_points:
            expected = formula(x, scales, zeros, output, div_mode=div_mode)
            for name in SPELLINGS[output]:
                tensors = map(to_torch, (x, scales, zeros))
                assert_same(quantize(*tensors, name, -1, div_mode), expected)


@pytest.mark.contract
@each_output
def test_ties_limits_and_special_values(output, isa):
    edges = [0, 0.5, 1.5, 2.5, 6.5, 7.5, 8.5, 126.5, 127.5, 128.5, 254.5, 255.5, 1e-45, 3e38]
    edges += [2**22 + 0.5, 2**22 + 1.5, 2**23 - 0.5, 2**23 + 1, 2**24, 2**31, 2**32]
    near = [np.nextafter(F32.type(edges), F32.type(way)) for way in (-np.inf, np.inf)]
    sizes = np.concatenate([edges, *near, [np.inf, np.nan] * 2, [1]], dtype=F32)
    x = np.concatenate([sizes, -sizes])
    # Each value comes in the loop over whole vectors, and in the one that finishes a row.
    for rows in (np.stack([x, x[::-1]]), x.reshape(-1, 8)):
        actual = FUNCTIONS["npu_quantize"](
            to_torch(rows), torch.ones(1), None, SPELLINGS[output][0]
        )
        assert_same(actual, formula(rows, 1, 0, output))


@pytest.mark.contract
@pytest.mark.parametrize(
    ("output", "zero_type"), [("int8", "uint8"), ("uint8", "int8"), ("int32", "uint8")]
)
@pytest.mark.parametrize("width", [1, 37, sized(40_003, 300)])
def test_byte_zero_points_on_views_and_threads(output, zero_type, width, isa):
    x = normal((3, width)) * (1e8 if output == "int32" else 60)
    scales = uniform(width, 0.1, 2)
    zeros = uniform(width, 0, 256, np.uint8).view(zero_type)
    expected = formula(x, scales, zeros, output)
    foothill.set_num_threads(3)
    for layout in sized(LAYOUTS, ["columns stepped", "before a fence"]):
        views = (laid_out(array, layout) for array in (x, scales, zeros))
        actual = ops.quantize.quantize(*views, output, 1, True)
        np.testing.assert_array_equal(actual, expected, strict=True)
    actual = ops.quantize.quantize(x.T, scales, zeros, output, 0, True)
    np.testing.assert_array_equal(actual, expected.T, strict=True)


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("hifloat8", [290]),
        ("float8_e5m2", [291, 23, torch.float8_e5m2]),
        ("float8_e4m3fn", [292, 24, torch.float8_e4m3fn]),
    ],
)
@pytest.mark.parametrize(
    ("axis", "div_mode"), [(0, True), (1, True), (-1, True), (-2, False), (-1, False)]
)
def test_8_bit_floats(quantize, name, spellings, axis, div_mode):
    x = normal((5, 19, 70)) * 9
    scales, zeros = uniform(x.shape[axis], 0.1, 4), uniform(x.shape[axis], -9, 9, np.int32)
    moved = np.moveaxis(x, axis, -1)
    q = (moved / scales if div_mode else moved * scales) + zeros.astype("f4")
    expected = np.moveaxis(rounding.to_type(q.astype("f8"), name), -1, axis)
    for dtype in spellings:
        actual = quantize(*map(to_torch, (x, scales, zeros)), dtype, axis, div_mode)
        assert_same_bytes(actual, expected)


def test_results_worked_out_by_hand(quantize):
    x = torch.tensor([0.5, 1.5, 300])
    assert quantize(x, torch.ones(1), None, torch.int8).tolist() == [0, 2, 127]
    ones, scales = torch.ones(1, 2, 2), torch.tensor([1.0, 10])
    assert quantize(ones, scales, None, torch.qint8, div_mode=False).tolist() == [[[1, 10]] * 2]
    codes = torch.tensor([1.0, 2, 3, 4, 5, 99, -1, -99])
    packed = quantize(codes, torch.ones(8), None, torch.quint4x2, div_mode=False)
    assert packed.tolist() == [0x8F754321 - 2**32]


# The input's shape, div_mode, the axis given, and the one that the parameters lie along.
AXES = [
    *[((3, 3, 3), True, axis, axis) for axis in range(-3, 3)],
    *[((3, 3, 3), False, axis, -1) for axis in (-1, 0, 1, 2, 7)],
    ((3, 3, 3), False, -2, -2),
    ((3, 3, 3), False, -3, -3),
    ((3,), False, 1, -1),
    ((16, 8), False, -2, -2),
]


@pytest.mark.parametrize(("shape", "div_mode", "axis", "along"), AXES)
def test_the_axis_and_the_parameters_shapes(quantize, shape, div_mode, axis, along):
    x, length = normal(shape) * 9, shape[along]
    scales, zeros = uniform(length, 0.5, 4), uniform(length, -9, 9, seed=1)
    padded = [1] * len(shape)
    padded[along] = length
    for s, z in [
        (scales, zeros),
        (scales.reshape(padded), zeros.reshape(padded)),
        (scales.reshape(padded), zeros[:1]),
        (scales[:1], zeros),
    ]:
        tensors = list(map(to_torch, (x, s, z)))
        expected = formula(x, s, z, "int8", along, div_mode)
        assert_same(quantize(*tensors, torch.qint8, axis, div_mode), expected)
        meta = quantize(*(tensor.to("meta") for tensor in tensors), torch.qint8, axis, div_mode)
        assert meta.shape == shape


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_refusals(quantize, device):
    def ones(*shape):
        return torch.ones(shape, device=device)

    x = ones(2, 3, 4)
    for axis in (0, 1):  # the scales fit the axis given, which the multiplying kernel ignores
        with refused("scales", "the last axis since div_mode is false", "(4,) or (1, 1, 4)"):
            quantize(x, ones(x.shape[axis]), None, torch.qint8, axis, div_mode=False)
    with refused("scales has shape (4,)", "(3,) or (1, 3, 1)"):
        quantize(x, ones(4), None, torch.qint8, -2, False)
    with refused("zero_points has shape (3,)"):
        quantize(x, ones(4), ones(3), torch.qint8, 1, False)
    for shape in [(3, 1), (3, 1, 1), (1, 3, 4)]:
        with refused(f"scales has shape {shape}"):
            quantize(x, ones(*shape), None, torch.qint8, -2)
    for axis, div_mode in [(3, True), (-4, False)]:
        with refused(f"axis is {axis}"):
            quantize(x, ones(4), None, torch.qint8, axis, div_mode)
    with refused("(2, 3, 4)", "multiple of 8"):
        quantize(x, ones(4), None, torch.quint4x2, -1, False)
    with refused("0 dimensions"):
        quantize(ones(), ones(1), None, torch.quint4x2, -1, False)
    with refused("dtype", "int8"):
        quantize(x, ones(3), None, torch.float16)
    with refused("zero_points is int64", "uint8"):
        quantize(x, ones(3), ones(3).long(), torch.qint8)


def test_a_sparse_parameter_is_refused_before_it_is_reshaped(quantize):
    x = torch.ones(1, 4)
    with refused("zero_points is sparse"):
        quantize(x, x, x.to_sparse(), torch.qint8)


@each_output
def test_meta_and_empty_tensors(quantize, output):
    for device, shape in [("meta", (3, 16)), ("cpu", (0, 16)), ("cpu", (3, 0))]:
        x, scales = torch.ones(shape, device=device), torch.ones(1, shape[1], device=device)
        actual = quantize(x, scales, scales.byte(), SPELLINGS[output][0], -1, False)
        expected = to_torch(formula(np.ones(shape), 1, 0, output))
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)


def test_compiled_with_dynamic_sizes(quantize):
    def function(x, scales, zeros):
        return (
            quantize(x, scales, zeros, torch.qint8, div_mode=False),
            quantize(x, scales[None, :, None], zeros, torch.quint8, -2, False),
            quantize(x, scales, zeros, torch.qint32),
            quantize(x, scales, None, torch.quint4x2, div_mode=False),
        )

    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    for size, stance in [(16, "default"), (24, "fail_on_recompile")]:
        x = normal((2, size, size)) * 4
        scales, zeros = uniform(size, 0.5, 2), uniform(size, -9, 9, np.int8)
        expected = [
            formula(x, scales, zeros, "int8", -1, False),
            formula(x, scales, zeros, "uint8", -2, False),
            formula(x, scales, zeros, "int32", 1),
            formula(x, scales, 0, "int4", -1, False),
        ]
        with torch.compiler.set_stance(stance):
            assert_same_bytes(compiled(*map(to_torch, (x, scales, zeros))), expected)


@each_output
def test_a_tracked_input(quantize, output):
    def function(x):
        return quantize(x, to_torch(scales), None, SPELLINGS[output][0], div_mode=False)

    x, scales = normal((2, 3, 8, 8)) * 4, uniform(8, 0.5, 2)
    expected = formula(x, scales, 0, output, -1, False)
    assert_same(function(to_torch(x).requires_grad_()), expected)
