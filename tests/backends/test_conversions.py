"""Each 8-bit type's rounding, against NumPy, ml_dtypes and en_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from support import BF16, F16, F32, QUANTIZED, assert_same_bytes, thorough

import foothill
from foothill.backends.cpu import settings

each_output = pytest.mark.parametrize("output", QUANTIZED)


def library_type(output):
    if output == "hifloat8":
        return pytest.importorskip("en_dtypes", reason="it has no wheel for this platform").hifloat8
    return QUANTIZED[output]


@np.errstate(all="ignore")
def independently(values, output):
    values = values.astype(F32) + np.float32(0)  # the missing zero point turns -0 into 0
    if output == "int8":
        return np.rint(np.clip(np.nan_to_num(values), -128, 127)).astype(np.int8)
    largest = 32768 if output == "hifloat8" else float(ml_dtypes.finfo(QUANTIZED[output]).max)
    bounded = np.where(np.isnan(values), np.nan, np.clip(values, -largest, largest))
    return bounded.astype(F32).astype(library_type(output))


def quantized(values, output, width, rows=2):
    """Rows of ones normalise to ones, so q is gamma. The last row takes another loop."""
    codes = []
    for gamma in np.array_split(values, range(width, len(values), width)):
        ones = np.ones((rows, len(gamma)), gamma.dtype)
        result = foothill.add_rms_norm_quant(ones, ones * 0, gamma, 1.0, epsilon=0, dtype=output)
        codes.append(result[0])
    return np.concatenate(codes, axis=1)


def check(values, output, widths):
    expected = independently(values, output)
    for width in widths:
        for row in quantized(values, output, width):
            assert_same_bytes(row, expected)


@each_output
@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
def test_every_half_precision_value(dtype, output, isa):
    check(np.arange(2**16, dtype=np.uint16).view(dtype), output, [4096, 2**16, 191])


@each_output
def test_each_side_of_every_tie(output, isa):
    held = np.arange(256, dtype=np.uint8).view(library_type(output)).astype(np.float64)
    held = np.unique(held[np.isfinite(held)])
    beyond = 2 * held[[0, -1]] - held[[1, -2]]
    steps = np.concatenate([beyond[:1], held, beyond[1:]])
    ties = ((steps[:-1] + steps[1:]) / 2).astype(F32)
    assert len(ties) > 240
    sides = [np.nextafter(ties, np.float32(way)) for way in (-np.inf, np.inf)]
    check(np.concatenate([ties, *sides]), output, [1024, 31, 7])


@each_output
@pytest.mark.huge
def test_float32_values(output):
    """In full, every one of them."""
    step = thorough(1, 8191)
    for first in range(0, 2**32, 2**22 * step):
        values = np.arange(first, min(first + 2**22 * step, 2**32), step).astype("u4").view(F32)
        expected = independently(values, output).view(np.uint8)
        for isa in settings.supported_isas():
            settings.set_isa(isa)
            assert (quantized(values, output, len(values), 1).view(np.uint8) == expected).all()
