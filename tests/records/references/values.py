"""What the references take and return."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


class Value(NamedTuple):
    """A result before its one rounding, and the name of the type that it is rounded to."""

    exact: Array
    dtype: str


def wide(array: Array | None, absent: float = 0) -> Array:
    """In float64."""
    return np.asarray(absent if array is None else array).astype(np.float64)


def sigmoid(x: Array) -> Array:
    return np.asarray((1 + np.tanh(x / 2)) / 2)


def log_softmax(x: Array) -> Array:
    shifted = x - x.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))
