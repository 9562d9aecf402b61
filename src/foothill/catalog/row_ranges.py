"""The ranges of right results for the operators that normalise rows."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from foothill.catalog.record import Arguments
from foothill.catalog.summation import ROUNDING, sum_slack
from foothill.catalog.tolerance import Range
from foothill.core import dtypes
from foothill.reference.accuracy import ROW_SLACK
from foothill.reference.pieces import plain, rows_in_pieces
from foothill.reference.rms_norm import read_parameter
from foothill.reference.rounding import Float64, nearest

# The relative error of a few products and a division, a root or a reciprocal.
FEW_ROUNDINGS = 8 * ROUNDING


class Rstd(NamedTuple):
    """Each row's reciprocal root mean square. Both fields have size 1 in the normalised axes."""

    exact: Float64
    share: Float64  # by which a right kernel's normalised values may be off


def rank_of_rows(arguments: Arguments) -> int:
    return max(read_parameter(arguments["gamma"]).ndim, 1)


def parameter(arguments: Arguments, name: str, default: float = 0) -> Float64:
    given = arguments.get(name)
    return read_parameter(default if given is None else given).astype(np.float64)


def rstd_of(x: Float64, arguments: Arguments) -> Rstd:
    """The share is ROW_SLACK, or more for rows so wide that float32 sums differ by more."""
    rank = rank_of_rows(arguments)
    batch, width = x.shape[:-rank], math.prod(x.shape[-rank:])
    squares = np.square(x).reshape(*batch, width)
    total = squares.sum(-1) + width * float(arguments.get("epsilon", 1e-6))
    share = np.fmax(ROW_SLACK, sum_slack(squares) / total / 2 + FEW_ROUNDINGS)
    shape = *batch, *[1] * rank
    return Rstd(np.sqrt(width / total).reshape(shape), share.reshape(shape))


def underflow(gamma: Float64) -> Any:
    """A normalised value among float32's subnormals may be off by their step."""
    return np.nan_to_num(2.0**-149 * (1 + np.abs(gamma).max(initial=0)), posinf=0)


def of_rms_norm(name: str, arguments: Arguments) -> Iterator[Range]:
    gamma = parameter(arguments, "gamma")
    for place, (x,) in rows_in_pieces([plain(arguments["x"])], rank_of_rows(arguments)):
        rstd, share = rstd_of(x, arguments)
        exact = rstd if name == "rstd" else x * rstd * gamma
        yield Range.around(place, exact, share * np.abs(exact) + underflow(gamma))


def _unchanged(low: Float64, high: Float64) -> tuple[Float64, Float64]:
    return low, high


def _rounding_to(dtype: str) -> Callable[[Float64, Float64], tuple[Float64, Float64]]:
    """Rounds the two ends of a range, which a kernel may or may not round to float32 first."""

    def by_way_of_float32(end: Float64, outwards: float) -> Float64:
        near = end.astype(np.float32)
        np.nextafter(near, np.float32(outwards), out=near, where=(end - near) * outwards > 0)
        return near.astype(dtypes.storage(dtype)).astype(np.float64)

    def rounded(one: Float64, other: Float64) -> tuple[Float64, Float64]:
        low, high = np.minimum(one, other), np.maximum(one, other)
        return by_way_of_float32(low, -np.inf), by_way_of_float32(high, np.inf)

    return rounded


def of_static_codes(name: str, arguments: Arguments) -> Iterator[Range]:
    """AddRmsNormQuant's y1 or y2.

    Every step keeps or reverses the order of values, so it is enough to follow both ends of the
    normalised value's range through them.
    """
    addends = [plain(arguments["x1"]), plain(arguments["x2"])]
    is_stepwise, x_type = arguments.get("rounding") == "stepwise", addends[0].dtype.name
    step = _rounding_to(x_type) if is_stepwise else _unchanged
    gamma, beta, scales, zero_points = (
        parameter(arguments, key)
        for key in ("gamma", "beta", f"scales{name[1]}", f"zero_points{name[1]}")
    )
    factors = 1 / scales if arguments.get("div_mode", True) else scales
    added = np.abs(beta * factors) + np.abs(zero_points)
    slack_of_terms = ROW_SLACK * added + underflow(gamma) * np.abs(factors)
    for place, (x1, x2) in rows_in_pieces(addends, rank_of_rows(arguments)):
        x = nearest(x1 + x2, dtypes.FLOAT32)
        x = nearest(x, x_type) if is_stepwise else x
        rstd, share = rstd_of(x, arguments)
        one, other = step(x * (rstd * (1 - share)), x * (rstd * (1 + share)))
        one, other = step(one * gamma, other * gamma)
        if beta.any():
            one, other = step(one + beta, other + beta)
        one, other = one * factors, other * factors
        slack = FEW_ROUNDINGS * np.abs(one) + slack_of_terms
        low, high = np.minimum(one, other) - slack, np.maximum(one, other) + slack
        yield Range(place, low + zero_points, high + zero_points)
