"""RMSNorm, and its gradients."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill.core.float_mode import standard_floats
from foothill.core.tensor import Array, Shape
from foothill.ops.rms_norm import RmsNorm, RmsNormBackward
from foothill.reference.pieces import Index, Piece, checked, deliver, pieces, plain, rows_in_pieces
from foothill.reference.rounding import Float64


def without_leading_ones(parameter: NDArray[Any]) -> NDArray[Any]:
    while parameter.shape[:1] == (1,):
        parameter = parameter[0, ...]
    return parameter


def read_parameter(value: Array | float) -> NDArray[Any]:
    """A parameter as an array that broadcasts against x. Any scalar counts as float32."""
    array = plain(float(value) if isinstance(value, np.generic) else value)
    return without_leading_ones(array if array.ndim else array.astype(np.float32))


def root_mean_squares(
    values: Callable[[Index], Float64], shape: Shape, row: Shape, epsilon: float
) -> Float64:
    batch_rank = len(shape) - max(len(row), 1)
    row_axes = tuple(range(batch_rank, len(shape)))
    squares = np.zeros(shape[:batch_rank] + (1,) * len(row_axes))
    for index in pieces(shape):
        squares[index[:batch_rank]] += np.sum(values(index) ** 2, row_axes, keepdims=True)
    return np.asarray(np.sqrt(squares / math.prod(row) + float(epsilon)))


@standard_floats
def rms_norm(
    x: Array,
    gamma: Array,
    *,
    epsilon: float = 1e-6,
    out: Sequence[Array | None] | None = None,
    rounded: bool = True,
) -> tuple[Array, Array]:
    call = checked(RmsNorm, out, x=x, gamma=gamma, epsilon=epsilon)
    x, gamma = plain(x), read_parameter(gamma)
    roots = root_mean_squares(
        lambda index: x[index].astype(np.float64), x.shape, gamma.shape, epsilon
    )

    def results() -> Iterator[Piece]:
        yield (), (None, 1 / roots)
        for index in pieces(x.shape):
            root, weights = (np.broadcast_to(array, x.shape)[index] for array in (roots, gamma))
            yield index, (x[index].astype(np.float64) / root * weights.astype(np.float64), None)

    y, rstd = deliver(call, rounded, results())
    return y, rstd


@standard_floats
def rms_norm_backward(
    grad_y: Array,
    x: Array,
    gamma: Array,
    rstd: Array,
    *,
    out: Sequence[Array | None] | None = None,
    rounded: bool = True,
) -> tuple[Array, Array]:
    call = checked(RmsNormBackward, out, grad_y=grad_y, x=x, gamma=gamma, rstd=rstd)
    weights = np.atleast_1d(read_parameter(gamma)).astype(np.float64)
    row_axes, arrays = tuple(range(-weights.ndim, 0)), [plain(array) for array in (grad_y, x, rstd)]

    def results() -> Iterator[Piece]:
        total = np.zeros(weights.shape)
        for index, (grad, rows, factors) in rows_in_pieces(arrays, weights.ndim):
            x_hat = rows * factors
            total += np.sum(grad * x_hat, tuple(range(len(index))))
            projection = np.sum(grad * weights * x_hat, row_axes, keepdims=True) / weights.size
            yield index, ((grad * weights - x_hat * projection) * factors, None)
        yield (), (None, total)

    grad_x, grad_gamma = deliver(call, rounded, results())
    return grad_x, grad_gamma
