"""SwiGLU, and its gradient."""

from collections.abc import Iterator

import numpy as np

from foothill.core.float_mode import standard_floats
from foothill.core.tensor import Array
from foothill.ops.swiglu import Swiglu, SwigluBackward
from foothill.reference.pieces import Piece, checked, deliver, pieces, plain
from foothill.reference.rounding import Float64


def sigmoid(x: Float64) -> Float64:
    return np.asarray(1 / (1 + np.exp(-x)))


@standard_floats
def swiglu(x: Array, axis: int = -1, *, out: Array | None = None, rounded: bool = True) -> Array:
    call = checked(Swiglu, out, x=x, axis=axis)
    halves = np.split(plain(x), 2, int(axis))

    def results() -> Iterator[Piece]:
        for index in pieces(halves[0].shape):
            a, b = (half[index].astype(np.float64) for half in halves)
            yield index, [a * sigmoid(a) * b]

    return deliver(call, rounded, results())[0]


@standard_floats
def swiglu_backward(
    grad_y: Array, x: Array, axis: int = -1, *, out: Array | None = None, rounded: bool = True
) -> Array:
    call = checked(SwigluBackward, out, grad_y=grad_y, x=x, axis=axis)
    grad_y, halves = plain(grad_y), np.split(plain(x), 2, int(axis))

    def results() -> Iterator[Piece]:
        for index in pieces(grad_y.shape):
            grad, a, b = (array[index].astype(np.float64) for array in (grad_y, *halves))
            yield index, [grad * b * sigmoid(a) * (1 + a * sigmoid(-a))]
            later, half = list(index), grad_y.shape[axis]
            later[axis] = slice(half + index[axis].start, half + index[axis].stop)
            yield tuple(later), [grad * a * sigmoid(a)]

    return deliver(call, rounded, results())[0]
