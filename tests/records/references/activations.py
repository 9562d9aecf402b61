"""Activations."""

import math

import numpy as np

from records.references.values import Array, Value, sigmoid, wide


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
