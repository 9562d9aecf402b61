import numpy as np
import pytest
import torch
from support import F32, FLOATS, accuracy, assert_same_bytes, normal, sized, to_torch

import foothill
from foothill import reference

pytestmark = pytest.mark.contract

both = pytest.mark.parametrize("module", [foothill, reference])
each_mode = pytest.mark.parametrize("mode", ["half", "interleave"])


@both
def test_a_pair_is_turned_as_a_complex_number_is(module):
    z, angles = normal((3, 5, 8)) + 1j * normal((3, 5, 8), seed=1), normal((5, 8), seed=2)
    turned = z * np.exp(1j * angles)
    for mode, axis in {"half": -2, "interleave": -1}.items():
        pairs = (
            (z.real, z.imag),
            [np.cos(angles)] * 2,
            [np.sin(angles)] * 2,
            (turned.real, turned.imag),
        )
        x, cos, sin, expected = (
            np.stack(pair, axis).reshape(*pair[0].shape[:-1], 16) for pair in pairs
        )
        np.testing.assert_allclose(module.rotary(x, cos, sin, mode=mode), expected, atol=1e-6)


@each_mode
@pytest.mark.parametrize("dtype", FLOATS)
def test_every_width_and_in_place(mode, dtype):
    for width in sized(range(0, 270, 2), [0, 2, 34]):
        x, cos, sin = (
            normal((3, width), dtype),
            normal(width, dtype, 1),
            normal((3, width), dtype, 2),
        )
        y = foothill.rotary(x, cos, sin, mode=mode)
        assert accuracy.rotary(y, x, cos, sin, mode=mode).passed
        assert_same_bytes(foothill.rotary(x, cos, sin, mode=mode, out=x), y)


def test_a_transposed_tensor_keeps_its_order_and_is_not_saved():
    x = to_torch(normal((2, 5, 3, 8))).requires_grad_().transpose(1, 2)
    cos, sin, saved = to_torch(normal((5, 8), F32, 1)), to_torch(normal((5, 8), F32, 2)), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.shape), lambda t: t):
        y = foothill.rotary(x, cos, sin)
    assert (y.stride(), saved) == (x.stride(), [cos.shape, sin.shape])
    assert_same_bytes(y, foothill.rotary(x.detach().contiguous(), cos, sin))
