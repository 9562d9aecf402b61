"""Tells rounding ties from faults when the inputs, and so the places of the ties, are unknown.

Ties are rare and scattered. Differences that are common, or that crowd together, are a fault.
"""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from foothill.core import dtypes
from foothill.golden import steps

# The share of roundings that a relative error of about 2^-14 would flip. Right kernels flip a
# tenth of that, or less.
# The 8-bit types are held to their tolerance's rate instead.
_LARGEST_SHARES = {dtypes.BFLOAT16: 1 / 128, dtypes.FLOAT16: 1 / 16}

# Pairs of (count, span): `count` differences within `span` consecutive elements make a crowd.
_CROWDS = (8, 8), (14, 32)

# Equal inputs land on the same tie, so a crowd must hold at least this many different values.
_LEAST_VALUES = 4

_MOST_CROWDS_TRIED = 2**16


def _has_a_crowd(marks: NDArray[np.bool_], expected: NDArray[Any]) -> bool:
    """Looks for a crowd in row-major order, so one may run from a row into the next."""
    places, values = np.flatnonzero(marks), steps.bits(expected)[marks]
    for count, span in _CROWDS:
        if places.size >= count:
            reaches = places[count - 1 :] - places[: places.size - count + 1]
            firsts = np.flatnonzero(reaches < span)
            firsts = firsts[:: firsts.size // _MOST_CROWDS_TRIED + 1]
            crowds = np.sort(sliding_window_view(values, count)[firsts])
            if (np.count_nonzero(np.diff(crowds), -1) + 1 >= _LEAST_VALUES).any():
                return True
    return False


def why_not_ties(marks: NDArray[np.bool_], expected: NDArray[Any], dtype: str) -> str | None:
    """`marks` has the tensor's shape, and shows the elements that only a tie could excuse."""
    if dtypes.SIZES[dtype] > 2 or not marks.any():
        return None
    if marks.sum() > math.ceil(_LARGEST_SHARES.get(dtype, 1) * marks.size) + 1:
        return "too many to be ties"
    width = marks.shape[-1] if marks.ndim else 1
    marks, expected = marks.reshape(-1, width), expected.reshape(-1, width)
    if _has_a_crowd(marks, expected) or _has_a_crowd(marks.T, expected.T):
        return "too close together to be ties"
    return None
