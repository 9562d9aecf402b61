import numpy as np
import pytest
import torch
from support import (
    F16,
    F32,
    F64,
    FLOATS,
    accuracy,
    assert_same_bytes,
    normal,
    refused,
    sized,
    thorough,
    to_torch,
)
from torch.nn.functional import interpolate

import foothill
from foothill import reference, upsample_nearest3d, upsample_nearest3d_backward

pytestmark = pytest.mark.contract

both = pytest.mark.parametrize("module", [foothill, reference])

# The small size, the large size and the scales.
GEOMETRIES = [
    ((2, 4, 16), (4, 8, 32), 2),
    ((1, 5, 42), (2, 11, 85), None),
    ((2, 4, 33), (3, 9, 123), (1.5, 2.3, 3.75)),
    ((1, 45, 18), (1, 14, 24), None),
    ((3, 9, 100), (1, 2, 31), (0.5, 0.25, 0.3125)),
    ((1, 1, 1), sized((5, 7, 300), (2, 3, 5)), None),
    ((2, 2, 17), (2, 3, sized(2500, 100)), None),
    ((1, 2, sized(2500, 300)), (1, 2, 17), None),
]
WIDE = sized(thorough(3000, 300), 3)
# Here float32 rounding sets the page's bounds apart from those that the forward's map implies.
DISAGREEING = [
    ((28, 2, WIDE), (4, sized(82, 5), WIDE), None),
    ((1, 100, 33), (1, 30, 122), (1, 0.3, 3.7)),
]


def last(array):
    return np.ascontiguousarray(np.moveaxis(array, 1, -1))


def pytorch(x, size, scales):
    """Only for float32: in float64, PyTorch computes its indices in float64 too."""
    return interpolate(x, **({"scale_factor": scales} if scales else {"size": size}))


def along_width(*values):
    return np.array(values, F32).reshape(1, 1, 1, 1, -1)


@pytest.mark.parametrize(("small", "large", "scales"), GEOMETRIES + DISAGREEING)
@pytest.mark.parametrize("dtype", [*FLOATS, F64])
@pytest.mark.parametrize("channels", sized([1, 3, 17], [3]))
def test_backward_in_both_layouts(small, large, scales, dtype, channels):
    grad = normal((1, channels, *large), dtype)[:, : 3 if large[1] > 80 else None]
    result = upsample_nearest3d_backward(grad, small, scales=scales)
    assert accuracy.upsample_nearest3d_backward(result, grad, small, scales=scales).passed
    other = upsample_nearest3d_backward(last(grad), small, scales=scales, layout="NDHWC")
    assert_same_bytes(other, last(result))


@both
@pytest.mark.parametrize(("small", "large", "scales"), GEOMETRIES + DISAGREEING)
@pytest.mark.parametrize("dtype", [*FLOATS, F64])
def test_forward_matches_pytorch(module, small, large, scales, dtype):
    x = normal((2, 3, *small), dtype)
    places = pytorch(torch.arange(x.size, dtype=torch.float32).reshape(x.shape), large, scales)
    expected = to_torch(x).take(places.long())
    assert_same_bytes(module.upsample_nearest3d(x, large, scales=scales), expected)
    other = module.upsample_nearest3d(
        last(x), None if scales else large, scales=scales, layout="NDHWC"
    )
    assert_same_bytes(other, expected.movedim(1, -1))


@both
@pytest.mark.parametrize(("small", "large", "scales"), GEOMETRIES)
def test_backward_matches_pytorch(module, small, large, scales):
    x = torch.zeros(2, 3, *small, requires_grad=True)
    grad = to_torch(normal((2, 3, *large))).mul(100).round()  # sums are exact in any order
    pytorch(x, large, scales).backward(grad)
    assert torch.equal(module.upsample_nearest3d_backward(grad, x.shape, scales=scales), x.grad)


@pytest.mark.parametrize("box", [(7, 6, 9), (1, 3, 1100)])
@pytest.mark.parametrize("channels", [1, sized(35, 3)])
def test_large_boxes(box, channels):
    grad = normal((2, channels, box[0], box[1], 2 * box[2] + 1)).round()  # sums are exact
    expected = reference.upsample_nearest3d_backward(grad, (1, 1, 2))
    assert_same_bytes(upsample_nearest3d_backward(grad, (1, 1, 2)), expected)
    other = upsample_nearest3d_backward(last(grad), (1, 1, 2), layout="NDHWC")
    assert_same_bytes(other, last(expected))


@pytest.mark.cpu_only
def test_every_small_pair_of_widths(isa):
    for i in thorough(range(1, 50), [1, 2, 3, 7, 15, 16, 17, 28, 33, 49]):
        for o in range(1, 100):
            grad, x = along_width(*range(1, o + 1)), along_width(*range(i))
            expected = reference.upsample_nearest3d_backward(grad, (1, 1, i))
            assert_same_bytes(upsample_nearest3d_backward(grad, (1, 1, i)), expected)
            assert_same_bytes(upsample_nearest3d(x, (1, 1, o)), interpolate(to_torch(x), (1, 1, o)))


@both
def test_page_example_overwrites(module):
    grad, out = np.arange(1, 33, dtype=F32).reshape((2,) * 5), np.full((2, 2, 1, 1, 1), 2, F32)
    module.upsample_nearest3d_backward(grad, out.shape, scales=0, out=out)
    assert out.ravel().tolist() == [36, 100, 164, 228]


@both
def test_scale_counts_when_sizes_double(module):
    result = module.upsample_nearest3d_backward(
        along_width(1, 1, 1, 1), (1, 1, 2), scales=(1, 1, 2.3)
    )
    assert result.ravel().tolist() == [3, 1]


@both
def test_shrinking_leaves_zeros_and_loses_nothing(module):
    result = module.upsample_nearest3d_backward(np.ones((1, 1, 1, 14, 24), F32), (1, 45, 18))
    assert sorted(result.sum(-1).ravel()) == [0] * 31 + [24] * 14


def test_sums_are_rounded_once():
    grad = np.array([2048, 1, 1, 1, 1], F16).reshape(1, 1, 5, 1, 1)
    assert upsample_nearest3d_backward(grad, (1, 1, 1)).item() == 2052


def test_an_infinity_stays_in_its_own_sum(isa):
    grad = np.ones((1, 1, 1, 1, 85), F32)
    grad[..., 40] = np.inf
    assert np.isfinite(upsample_nearest3d_backward(grad, (1, 1, 42))).sum() == 41


@pytest.mark.parametrize("dtype", [*FLOATS, F64])
def test_forward_copies_bits(dtype, isa):
    x = (
        np.random.default_rng(0)
        .integers(0, 256, (1, 2, 3, sized(50, 2), 1600), np.uint8)
        .view(dtype)
    )
    assert_same_bytes(upsample_nearest3d(x, scales=(1, 1, 2)), x.repeat(2, -1))


def test_scale_that_went_through_float32():
    grad, scale = np.ones((1, 1, 1, 1, 7), F32), float(np.float32(0.7))
    assert 10 * scale < 7
    assert upsample_nearest3d_backward(grad, (1, 1, 10), scales=(None, -1, scale)).sum() == 7
    with refused("scales[2]"):
        upsample_nearest3d_backward(grad, (1, 1, 10), scales=(1, 1, 0.7 * (1 - 2**-21)))


def test_tensors_keep_their_memory_format():
    for memory_format in (torch.contiguous_format, torch.channels_last_3d):
        x = to_torch(normal((2, 3, 4, 6, 8))).contiguous(memory_format=memory_format)
        for result in (upsample_nearest3d(x, 9), upsample_nearest3d_backward(x, (2, 3, 4))):
            assert result.is_contiguous(memory_format=memory_format)


@both
def test_empty_batch(module):
    grad = np.zeros((0, 3, 4, 4, 4), F32)
    assert module.upsample_nearest3d_backward(grad, (2, 2, 2)).shape == (0, 3, 2, 2, 2)
    assert module.upsample_nearest3d(grad, scales=2).shape == (0, 3, 8, 8, 8)


@both
def test_one_input_size_stands_for_all_three(module):
    assert module.upsample_nearest3d_backward(np.ones((1, 1, 2, 3, 4), F32), 1).tolist() == [
        [[[[24]]]]
    ]
