"""Rounds float64 values to each type in one step. Library casts go through float32 on the way."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from foothill.core import dtypes, tensor
from foothill.core.tensor import Array, View

Float64: TypeAlias = NDArray[np.float64]


def _hifloat8_magnitude(code: int) -> float:
    bits = f"{code:07b}"
    if bits.startswith("0000"):
        return 2.0 ** (code - 23) if code else 0.0
    widths = {"11": 4, "10": 3, "01": 2, "001": 1, "0001": 0}
    prefix = next(candidate for candidate in widths if bits.startswith(candidate))
    field, mantissa = bits[len(prefix) :][: widths[prefix]], bits[len(prefix) + widths[prefix] :]
    exponent = int("1" + field[1:], 2) * (-1 if field[0] == "1" else 1) if field else 0
    return int("1" + mantissa, 2) * 2.0 ** (exponent - len(mantissa))


_HIFLOAT8 = np.array([sign * _hifloat8_magnitude(code) for sign in (1, -1) for code in range(128)])
_HIFLOAT8[[0x6F, 0xEF, 0x80]] = np.inf, -np.inf, np.nan
_RISING_CODES = np.argsort(_HIFLOAT8[:128])[:-1].astype(np.uint8)  # without infinity
_TIES = (_HIFLOAT8[_RISING_CODES[:-1]] + _HIFLOAT8[_RISING_CODES[1:]]) / 2


def _to_hifloat8(values: Float64) -> NDArray[np.uint8]:
    codes = _RISING_CODES[np.searchsorted(_TIES, np.abs(values), side="right")]
    codes = np.where((values < 0) & (codes != 0), codes | 0x80, codes)
    return np.where(np.isnan(values), 0x80, codes).astype(np.uint8)


def ulp(values: Float64, dtype: str) -> Float64:
    """The gap between neighbours of an IEEE-like type, at each value."""
    limits = dtypes.float_limits(dtype)
    exponents = np.where(values == 0, limits.minexp, np.frexp(values)[1] - 1)
    return np.asarray(np.ldexp(1.0, np.maximum(exponents, limits.minexp) - limits.nmant))


@np.errstate(all="ignore")
def to_type(values: Float64, dtype: str) -> NDArray[Any]:
    """The stored form. Integers and 8-bit floats saturate, and NaN is the positive quiet one."""
    if dtype == dtypes.HIFLOAT8:
        return _to_hifloat8(values)
    if dtype in (dtypes.INT8, dtypes.UINT8, dtypes.INT32):
        limits = np.iinfo(dtype)
        return np.asarray(np.rint(np.clip(np.nan_to_num(values), limits.min, limits.max)), dtype)
    if dtype in dtypes.QUANTIZED:
        largest = float(dtypes.float_limits(dtype).max)
        values = np.clip(values, -largest, largest)
    step = ulp(values, dtype)
    nearest = np.where(np.isnan(values), np.nan, np.rint(values / step) * step)
    return nearest.astype(dtypes.storage(dtype))


@np.errstate(all="ignore")
def from_type(stored: NDArray[Any], dtype: str) -> Float64:
    return _HIFLOAT8[stored] if dtype == dtypes.HIFLOAT8 else stored.astype(np.float64)


def values_of_codes(dtype: str) -> Float64:
    """What each of an 8-bit type's 256 bit patterns stands for."""
    return from_type(np.arange(256, dtype=np.uint8).view(dtypes.storage(dtype)), dtype)


def nearest(values: Float64, dtype: str) -> Float64:
    """The values that `dtype` would hold."""
    return from_type(to_type(values, dtype), dtype)


def values_of(source: View | Array) -> Float64:
    """The values of any array or number. `uint8` is HiFloat8."""
    view = (
        source if isinstance(source, View) else tensor.read_listed("array", source, dtypes.FLOAT32)
    )
    is_codes = view.spec.dtype == dtypes.UINT8
    return from_type(tensor.on_cpu(view).numpy(), dtypes.HIFLOAT8 if is_codes else view.spec.dtype)
