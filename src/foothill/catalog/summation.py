"""How far apart right kernels' sums lie, whichever order they add in.

The bound for the worst case grows with the number of terms, and at a real size it hides a lost
tile. Real errors have two parts. Most roundings fall either way by chance, so they grow with the
square root of their number. Some fall one way, as when equal terms are added or small ones are
absorbed. That drift depends on the data, so it is measured, by adding the terms one by one.
A total that absorbs whole terms has lost them, as a faulty kernel has, so the drift has a limit
that outliers do not raise.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill.core import dtypes
from foothill.reference.rounding import Float64

# The relative error of one rounding to float32.
ROUNDING = 2.0**-24

# Up to this many terms, the bound for the worst case is about as tight as the estimate.
_FEW_TERMS = 16

# For a sum that adds one term at a time, 2 is about eight standard deviations of its error.
_CHANCE_MARGIN, _DRIFT_MARGIN = 2, 1.5

# As a share of the terms' ordinary magnitudes. A total that drifts further is wrong, in any order.
_LARGEST_SHARE = 2.0**-10

# One term in this many may be an outlier.
_TERMS_PER_OUTLIER = 16

_LANES = 8


def chance(squares: Float64, rounding: float = ROUNDING) -> Float64:
    """The error that chance leaves. `squares` adds up the squares of all that is rounded."""
    return np.asarray(_CHANCE_MARGIN * rounding * np.sqrt(squares))


def largest_ordinary(terms: NDArray[Any]) -> Float64:
    """The largest magnitude along the last axis, outliers aside. That axis keeps a size of 1."""
    outliers = np.count_nonzero(terms, -1, keepdims=True) // _TERMS_PER_OUTLIER
    sizes = np.sort(np.abs(terms.astype(np.float64, copy=False)))
    return np.take_along_axis(sizes, -1 - outliers, -1)


def ordinary(terms: Float64, largest: Float64) -> Float64:
    """The terms' magnitudes, with each outlier counted as the largest ordinary term."""
    return np.asarray(np.fmin(np.abs(terms), largest))


def drift(errors: Float64, ordinary_magnitudes: Float64) -> Float64:
    """The error to allow, where adding one by one was off by `errors`."""
    return np.asarray(np.minimum(_DRIFT_MARGIN * errors, _LARGEST_SHARE * ordinary_magnitudes))


def share_of(errors: NDArray[Any], magnitudes: NDArray[Any]) -> Float64:
    """Each error as a share of its terms' magnitudes, or 0 where they are not finite.

    The small constant keeps terms that underflow float32 from counting as drift.
    """
    shares = np.asarray(np.abs(errors) / (magnitudes + 2.0**-110), np.float64)
    return np.where(np.isfinite(shares), shares, 0)


def _largest_drift(terms: Float64, dtype: str) -> Float64:
    """The largest drift of any prefix of the sum, since a kernel's blocks are shorter sums."""
    exact = terms.cumsum(-1, np.longdouble if dtype == dtypes.FLOAT64 else np.float64)
    errors = terms.astype(dtype).cumsum(-1) - exact
    return np.asarray(share_of(errors, np.abs(terms).cumsum(-1)).max(-1))


def _squared_peak(terms: Float64) -> Float64:
    """The largest square of the running total, or of a vector lane's.

    Where signs alternate, a lane's total grows although the overall one does not.
    """
    whole = terms[..., : terms.shape[-1] // _LANES * _LANES]
    lanes = whole.reshape(*terms.shape[:-1], -1, _LANES).cumsum(-2)
    peaks = (np.square(totals).max(-1) for totals in (terms.cumsum(-1), lanes.reshape(whole.shape)))
    return np.asarray(np.maximum(*peaks))


def sum_slack(terms: Float64, dtype: str = dtypes.FLOAT32, finds_outliers: bool = True) -> Float64:
    """The slack of each sum along the last axis, without the errors of the terms themselves.

    A caller that knows its outliers better may turn off `finds_outliers`, and set its own limit.
    """
    rounding = float(dtypes.float_limits(dtype).eps) / 2
    magnitudes, counts = np.abs(terms).sum(-1), np.count_nonzero(terms, -1)
    worst = np.asarray(np.maximum(counts - 1, 0) * rounding * magnitudes)
    if terms.shape[-1] <= _FEW_TERMS or not terms.size:
        return worst
    # A power of two changes no rounding, and keeps the squares and the totals in range.
    exponents = np.frexp(magnitudes)[1]
    without_outliers = (
        ordinary(terms, largest_ordinary(terms)).sum(-1) if finds_outliers else magnitudes
    )
    terms = np.ldexp(terms, -exponents[..., None])
    squares = counts * (_squared_peak(terms) + np.square(terms).sum(-1))
    shares = np.maximum(_largest_drift(terms, dtype), _largest_drift(terms[..., ::-1], dtype))
    likely = np.ldexp(chance(squares, rounding), exponents)
    likely += drift(shares * magnitudes, without_outliers)
    return np.asarray(np.minimum(likely, worst))
