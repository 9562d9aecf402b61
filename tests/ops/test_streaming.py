"""Outputs of 32 MB or more get streaming stores. A part of the same call is too small for them."""

import numpy as np
import pytest
from support import BF16, F16, F32, GUARD, normal, thorough, uniform

import foothill

pytestmark = pytest.mark.huge


def quantize(x, out=None):
    gamma = uniform(x.shape[-1], 0.5, 1.5, x.dtype)
    y, _, total = foothill.add_rms_norm_quant(
        x, x[:, ::-1].copy(), gamma, 0.03, out=out and (out[0], None, out[1])
    )
    return y, total


def with_one_result(function, **options):
    return lambda x, out=None: [function(x, **options, out=out and out[0])]


# Each has a function, a piece of its batch, and how many such pieces make a large call. An odd
# width leaves only some of the rows aligned.
CASES = {
    "wide rows": (quantize, normal((7, 4096), F16), 400),
    "narrow rows": (quantize, normal((1001, 64), BF16), 180),
    "odd rows": (quantize, normal((7, 4099), F32), 240),
    "segment sums": (with_one_result(foothill.exp_segsum), uniform((3, 256), -1, 0), 43),
    "odd segment sums": (with_one_result(foothill.exp_segsum), uniform((1, 1027), -20, 0, F16), 16),
    "doubled lines": (
        with_one_result(foothill.upsample_nearest3d, scales=2),
        normal((3, 1, 4, 16, 96), F16),
        115,
    ),
    "many channels": (
        with_one_result(foothill.upsample_nearest3d, scales=2, layout="NDHWC"),
        normal((3, 2, 4, 9, 32)),
        152,
    ),
}


@pytest.mark.parametrize("shift", thorough([0, 4, 16, 32], [0, 16]), ids="{} past a line".format)
@pytest.mark.parametrize("name", CASES)
def test_a_large_output_has_the_bytes_of_its_parts(name, shift, isa):
    function, piece, count = CASES[name]
    expected = [np.concatenate([result] * count) for result in function(piece)]
    assert sum(result.nbytes for result in expected) >= 32 << 20

    buffers = [np.full(result.nbytes + 256, GUARD, np.uint8) for result in expected]
    out = [
        np.ndarray(result.shape, result.dtype, buffer, 64 + -buffer.ctypes.data % 64 + shift)
        for result, buffer in zip(expected, buffers, strict=True)
    ]
    function(np.concatenate([piece] * count), out)
    for actual, wanted, buffer in zip(out, expected, buffers, strict=True):
        assert actual.tobytes() == wanted.tobytes()
        actual.view(np.uint8)[...] = GUARD
        assert (buffer == GUARD).all()
