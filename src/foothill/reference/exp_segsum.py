"""Mamba-2's decay matrix, and ExpSegsumBackward. Both work on some of the columns at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill.core.float_mode import standard_floats
from foothill.core.tensor import Array
from foothill.ops.exp_segsum import ExpSegsum, ExpSegsumBackward
from foothill.reference.pieces import Index, Piece, checked, deliver, pieces, plain
from foothill.reference.rounding import Float64


def distances_below_diagonal(length: int, columns: slice) -> NDArray[Any]:
    return np.subtract.outer(np.arange(length), np.arange(length)[columns])


@standard_floats
def exp_segsum(x: Array, *, out: Array | None = None, rounded: bool = True) -> Array:
    call = checked(ExpSegsum, out, x=x)
    x = plain(x)
    length = x.shape[-1]

    def results() -> Iterator[Piece]:
        for *batch, columns in pieces(x.shape, length):
            below = distances_below_diagonal(length, columns)
            terms = np.where(below > 0, x[tuple(batch)].astype(np.float64)[..., None], 0.0)
            decay = np.where(below >= 0, np.exp(terms.cumsum(-2)), 0.0)
            yield (*batch, slice(None), columns), [decay]

    return deliver(call, rounded, results())[0]


def gradients(
    grad_output: NDArray[Any],
    output: NDArray[Any],
    term: Callable[[Float64], Float64] = np.asarray,
) -> Iterator[tuple[Index, Float64]]:
    """The pieces of grad_input. Each product goes through `term` before it is added."""
    *batch_shape, length, _ = grad_output.shape
    for batch in pieces(tuple(batch_shape), length * length):
        grad, decay = grad_output[batch], output[batch]
        total = np.zeros(grad.shape[:-1])
        for (columns,) in pieces((length,), total.size):
            is_below = distances_below_diagonal(length, columns) > 0
            products = grad[..., columns].astype(np.float64) * decay[..., columns].astype(
                np.float64
            )
            terms = np.where(is_below, term(products), 0.0)
            from_row_down = np.flip(np.flip(terms, -2).cumsum(-2), -2)
            total += np.where(is_below, from_row_down, 0.0).sum(-1, initial=0.0)
        yield batch, total


@standard_floats
def exp_segsum_backward(
    grad_output: Array, output: Array, *, out: Array | None = None, rounded: bool = True
) -> Array:
    call = checked(ExpSegsumBackward, out, grad_output=grad_output, output=output)
    parts = gradients(plain(grad_output), plain(output))
    return deliver(call, rounded, ((index, [sums]) for index, sums in parts))[0]
