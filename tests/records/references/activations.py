"""Activations."""

import math

import numpy as np

from records.references.values import Array, Value, sigmoid, softmax, wide


def gelu(x: Array, *, by_tanh: bool) -> Array:
    if by_tanh:
        return np.asarray(x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))))
    return np.asarray(x / 2 * (1 + np.vectorize(math.erf, otypes="d")(x / math.sqrt(2))))


def npu_swiglu(self: Array, dim: int = -1) -> list[Value]:
    a, b = np.split(wide(self), 2, dim)
    return [Value(a * sigmoid(a) * b, self.dtype.name)]


def npu_fast_gelu(self: Array) -> list[Value]:
    return [Value(wide(self) * sigmoid(1.702 * wide(self)), self.dtype.name)]


def npu_geglu(
    self: Array, dim: int = -1, approximate: int = 1, activate_left: bool = False
) -> list[Value]:
    a, b = np.split(wide(self), 2, dim)
    g = gelu(a if activate_left else b, by_tanh=approximate == 1)
    return [Value(g * (b if activate_left else a), self.dtype.name), Value(g, self.dtype.name)]


def npu_swiglu_backward(grad_output: Array, self: Array, dim: int = -1) -> list[Value]:
    (a, b), grad = np.split(wide(self), 2, dim), wide(grad_output)
    slopes = [b * (sigmoid(a) + a * sigmoid(a) * sigmoid(-a)), a * sigmoid(a)]
    return [Value(np.concatenate([grad * slope for slope in slopes], dim), self.dtype.name)]


def npu_clipped_swiglu(
    x: Array,
    group_index: Array | None = None,
    dim: int = -1,
    alpha: float = 1.702,
    limit: float = 7,
    bias: float = 1,
    interleaved: bool = True,
) -> list[Value]:
    places = np.arange(x.shape[dim])
    halves = (places[0::2], places[1::2]) if interleaved else np.split(places, 2)
    a, b = (np.take(wide(x), half, dim) for half in halves)
    a, b = np.minimum(a, limit), np.clip(b, -limit, limit)
    y = a * sigmoid(alpha * a) * (b + bias)
    if group_index is not None:
        for row in list(np.ndindex(x.shape[:dim]))[group_index.sum() :]:
            y[row] = 0
    return [Value(y, x.dtype.name)]


def npu_gelu(self: Array, approximate: str = "none") -> list[Value]:
    return [Value(gelu(wide(self), by_tanh=approximate == "tanh"), self.dtype.name)]


def npu_scaled_masked_softmax(
    x: Array, mask: Array, scale: float = 1, fixed_triu_mask: bool = False
) -> list[Value]:
    rows, columns = np.indices(x.shape[-2:])
    hidden = columns > rows if fixed_triu_mask else mask
    return [Value(softmax(np.where(hidden, -10000, wide(x) * scale)), x.dtype.name)]
