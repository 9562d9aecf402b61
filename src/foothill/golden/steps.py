"""Distance in steps of a type: how many of its values lie between two, plus one."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill.core import dtypes
from foothill.reference.rounding import from_type, to_type, values_of_codes


@functools.cache
def _ranks_of_codes(dtype: str) -> NDArray[np.uint64]:
    return np.unique(values_of_codes(dtype), return_inverse=True)[1].astype(np.uint64)


def bits(array: NDArray[Any]) -> NDArray[Any]:
    return array.view(f"u{array.itemsize}")


def ranks(array: NDArray[Any], dtype: str) -> NDArray[np.uint64]:
    """Integers in the order of the values. Both zeros share one, and a NaN's is meaningless."""
    if array.itemsize == 1:
        return np.asarray(_ranks_of_codes(dtype)[bits(array)])
    words, top = bits(array).astype(np.uint64), np.uint64(1 << (8 * array.itemsize - 1))
    if dtype in dtypes.INTEGERS:
        return words if dtype.startswith("u") else words ^ top
    return np.where(words < top, top + words, top - (words ^ top))


def between(a: NDArray[Any], b: NDArray[Any], dtype: str) -> NDArray[np.uint64]:
    one, other = ranks(a, dtype), ranks(b, dtype)
    distance: NDArray[np.uint64] = np.maximum(one, other) - np.minimum(one, other)
    return distance


def distances(expected: NDArray[Any], actual: NDArray[Any], dtype: str) -> NDArray[np.uint64]:
    """As `between`, but NaNs equal one another, and are endlessly far from any number."""
    one, other = (np.isnan(from_type(side, dtype)) for side in (expected, actual))
    result = between(expected, actual, dtype)
    result[one | other] = np.iinfo(np.uint64).max
    result[one & other] = 0
    return result


def limits(dtype: str) -> NDArray[np.float64]:
    """The values that a conversion to this type gives on overflow."""
    ends = np.array([-np.inf, np.inf])
    return from_type(to_type(ends, dtype), dtype) if dtype in dtypes.QUANTIZED else ends
