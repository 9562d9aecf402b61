import numpy as np
import pytest
from support import BF16, F16, F32, assert_same_bytes, refused

from foothill import hifloat8
from foothill.reference import rounding

pytestmark = pytest.mark.contract

CODES = np.arange(256, dtype=np.uint8)


@pytest.fixture
def independent():
    return pytest.importorskip("en_dtypes", reason="it has no wheel for this platform").hifloat8


def around_every_tie():
    coarse = np.arange(1, 0x7F81, dtype=np.uint32) << 16
    values = np.concatenate([coarse - 1, coarse, coarse[:-1] + 1]).view(F32)
    return np.concatenate([values, -values])


def test_landmarks(isa):
    pairs = {1: 0x08, 2**-15: 0x7E, 32768: 0x6E, 0: 0, 2**-22: 1, np.inf: 0x6F, -np.inf: 0xEF}
    assert hifloat8.encode(list(pairs)).tolist() == list(pairs.values())
    assert hifloat8.decode(list(pairs.values())).tolist() == list(pairs)
    edges = {-0.0: 0, 2**-23: 1, -(2**-23) * 0.99: 0, 40959.99: 0x6E, 40960: 0x6F, np.nan: 0x80}
    assert hifloat8.encode(list(edges)).tolist() == list(edges.values())


def test_every_code_round_trips(isa):
    assert_same_bytes(hifloat8.encode(hifloat8.decode(CODES)), CODES)


def test_decoding_matches_en_dtypes(independent):
    expected = CODES.view(independent).astype(F32)
    np.testing.assert_array_equal(hifloat8.decode(CODES), expected)
    np.testing.assert_array_equal(hifloat8.decode(CODES.view(independent)), expected)
    np.testing.assert_array_equal(rounding.values_of(CODES), expected)


def test_encoding_matches_en_dtypes(independent, isa):
    values = around_every_tie()
    with np.errstate(all="ignore"):
        assert_same_bytes(hifloat8.encode(values), values.astype(independent))
    saturated = np.clip(values, -32768, 32768).astype(independent)
    assert_same_bytes(rounding.to_type(values.astype(np.float64), "hifloat8"), saturated)


@pytest.mark.parametrize("dtype", [F16, BF16])
def test_every_half_precision_value(dtype, isa):
    values = np.arange(2**16, dtype=np.uint16).view(dtype)
    exact = rounding.values_of(values)
    expected = rounding.to_type(exact, "hifloat8") + (np.abs(exact) >= 40960)
    assert_same_bytes(hifloat8.encode(values), expected)


def test_float64_is_rounded_once(isa):
    values = [8.5 - 1e-12, 8.5, 1e300, 1e-300]
    assert hifloat8.decode(hifloat8.encode(values)).tolist() == [8, 9, np.inf, 0]


def test_refusals():
    with refused("codes is int8", "uint8"):
        hifloat8.decode(np.zeros(2, np.int8))
    with refused("codes", "uint8"):
        hifloat8.decode([256])
    with refused("x is int64"):
        hifloat8.encode(np.arange(2))
