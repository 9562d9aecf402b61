"""The ranges of right results for Mamba-2's decay matrix and for ExpSegsumBackward."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill.catalog.summation import (
    ROUNDING,
    chance,
    drift,
    largest_ordinary,
    ordinary,
    share_of,
    sum_slack,
)
from foothill.catalog.tolerance import Range
from foothill.reference.exp_segsum import distances_below_diagonal, gradients
from foothill.reference.pieces import pieces
from foothill.reference.rounding import Float64

# A kernel may add a whole rectangle into one running total, while that loses no more than this many
# of its average ordinary terms. Past this length it would lose more, and could hide a lost tile.
_MOST_LOST_TERMS, _LONGEST_FOR_ONE_TOTAL = 32, 1024


def product_underflow(length: int) -> float:
    """Each product may round to float32's smallest step."""
    return length**2 * 2.0**-152


def of_forward(x: NDArray[Any]) -> Iterator[Range]:
    """A kernel may add in float32. An error in the sum becomes a relative error of its exp."""
    length = x.shape[-1]
    for *batch, columns in pieces(x.shape, length):
        counts = distances_below_diagonal(length, columns)
        terms = np.where(counts > 0, x[tuple(batch)].astype(np.float64)[..., None], 0.0)
        sums, magnitudes = terms.cumsum(-2), np.abs(terms).cumsum(-2)
        shares = share_of(terms.astype(np.float32).cumsum(-2) - sums, magnitudes)
        # The magnitudes bound the totals of any order. The 4s are for the roundings of exp.
        slack = chance(np.maximum(counts, 0) * (4 + np.square(magnitudes))) + 4 * ROUNDING
        without_outliers = ordinary(terms, largest_ordinary(x[tuple(batch)])[..., None]).cumsum(-2)
        slack += drift(np.maximum.accumulate(shares, -2) * magnitudes, without_outliers)
        low, high = (np.where(counts >= 0, np.exp(sums + way * slack), 0.0) for way in (-1, 1))
        step = np.where(counts > 0, 2.0**-148, 0)  # exp is off by whole steps among the subnormals
        yield Range((*batch, slice(None), columns), np.maximum(low - step, 0), high + step)


def _largest_ordinary_gradient(grad: NDArray[Any]) -> Float64:
    """For each matrix, from about 64 of its rows. A term that has yet to decay is no outlier."""
    length = grad.shape[-1]
    rows = np.arange(0, length, max(length // 64, 1))
    used = np.where(rows[:, None] > np.arange(length), grad[..., rows, :].astype(np.float64), 0.0)
    return largest_ordinary(used.reshape(*grad.shape[:-2], 1, -1))


def _columns_first(grad: NDArray[Any], decay: NDArray[Any]) -> Float64:
    """The slack of the page's order: running sums up each column, and then a sum along each row."""
    length = grad.shape[-1]
    slack, largest_share = np.zeros(grad.shape[:-1]), np.zeros((*grad.shape[:-2], 1))
    largest = _largest_ordinary_gradient(grad)
    carried: dict[str, NDArray[Any]] = {}

    def running(name: str, values: NDArray[Any]) -> NDArray[Any]:
        """Sums along each column, which go on from the last piece's."""
        values[..., :1, :] += carried.get(name, 0)
        totals = values.cumsum(-2)
        carried[name] = totals[..., -1:, :]
        return totals

    for (part,) in pieces((length,), 2 * slack.size):
        rows = np.arange(length)[::-1][part]
        is_below = rows[:, None] > np.arange(length)
        terms = np.where(is_below, grad[..., rows, :].astype(np.float64) * decay[..., rows, :], 0.0)
        in_float32 = running("float32", terms.astype(np.float32))
        magnitudes = running("magnitudes", np.abs(terms)).sum(-1, where=is_below)
        sizes = ordinary(terms, largest * np.abs(decay[..., rows, :].astype(np.float64)))
        without_outliers = running("ordinary", sizes).sum(-1, where=is_below)
        squares = running("terms", np.square(terms)) * (length - rows)[:, None]
        sums = running("sums", terms)
        squares += 3 * running("totals", np.square(sums))
        shares = share_of((in_float32 - sums).sum(-1, where=is_below), magnitudes)
        shares = np.maximum.accumulate(np.maximum(shares, largest_share), -1)
        largest_share = shares[..., -1:]
        along_columns = chance(squares.sum(-1, where=is_below))
        along_columns += drift(shares * magnitudes, without_outliers)
        slack[..., rows] = along_columns + sum_slack(np.where(is_below, sums, 0.0))
    return slack


def _rows_first(grad: NDArray[Any], decay: NDArray[Any]) -> Float64:
    """The slack of summing along rows first.

    Mirrored in the anti-diagonal, rows become columns, and element k becomes L - k.
    """
    mirrored = (np.flip(matrix, (-1, -2)).swapaxes(-1, -2) for matrix in (grad, decay))
    return np.roll(np.flip(_columns_first(*mirrored), -1), 1, -1)


def _one_total(grad: NDArray[Any], decay: NDArray[Any]) -> Float64:
    """The slack of adding each element's whole rectangle of terms into one running total.

    Measuring every rectangle would take L^3 steps, so only three are measured.
    """
    *batch, length, _ = grad.shape
    share = np.zeros(batch)
    for k in (length // 4, length // 2, 3 * length // 4):
        terms = (grad[..., k:, :k].astype(np.float64) * decay[..., k:, :k]).reshape(*batch, -1)
        slack = sum_slack(terms, finds_outliers=False)
        share = np.maximum(share, share_of(slack, np.abs(terms).sum(-1)))
    counts = np.arange(length) * (length - np.arange(length))
    sizes = ordinary(grad.astype(np.float64), _largest_ordinary_gradient(grad))
    magnitudes, without_outliers = (
        np.concatenate([sums for _, sums in gradients(factor, decay, np.abs)])
        for factor in (grad, sizes)
    )
    most_lost = _MOST_LOST_TERMS / counts * without_outliers
    return np.asarray(np.minimum(share[..., None] * magnitudes, most_lost))


def of_backward(grad_output: NDArray[Any], output: NDArray[Any]) -> Iterator[Range]:
    length = output.shape[-1]
    orders = [_columns_first, _rows_first, *[_one_total] * (length <= _LONGEST_FOR_ONE_TOTAL)]
    for batch, exact in gradients(grad_output, output):
        if exact.size:
            slack = np.fmax.reduce([order(grad_output[batch], output[batch]) for order in orders])
            yield Range.around(batch, exact, slack + product_underflow(length))
