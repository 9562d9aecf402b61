"""Norms, activations, rotary embeddings and the loss."""

import math
from collections.abc import Sequence

import numpy as np

from foothill.reference.rms_norms import without_leading_ones
from records.references.values import Array, Value, log_softmax, sigmoid, wide


def normalised(x: Array, gamma: Array, epsilon: float) -> tuple[Array, Array]:
    """y and rstd."""
    row_rank = max(without_leading_ones(gamma).ndim, 1)
    rstd = (np.mean(x**2, tuple(range(-row_rank, 0)), keepdims=True) + epsilon) ** -0.5
    return x * rstd * wide(gamma), rstd


def npu_rms_norm(self: Array, gamma: Array, epsilon: float = 1e-6) -> list[Value]:
    y, rstd = normalised(wide(self), gamma, epsilon)
    return [Value(y, self.dtype.name), Value(rstd, "float32")]


def npu_gemma_rms_norm(self: Array, gamma: Array, epsilon: float = 1e-6) -> list[Value]:
    return npu_rms_norm(self, 1 + wide(gamma), epsilon)


def npu_add_rms_norm(x1: Array, x2: Array, gamma: Array, epsilon: float = 1e-6) -> list[Value]:
    x = wide(x1) + wide(x2)
    y, rstd = normalised(x, gamma, epsilon)
    return [Value(y, x1.dtype.name), Value(rstd, "float32"), Value(x, x1.dtype.name)]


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


def _pairs(width: int, mode: str) -> list[tuple[int, int]]:
    half = width // 2
    return [(j, j + half) if mode == "half" else (2 * j, 2 * j + 1) for j in range(half)]


def npu_rotary_mul(
    self: Array, r1: Array, r2: Array, rotary_mode: str = "half", rotate: Array | None = None
) -> list[Value]:
    x = wide(self)
    matrix = np.zeros((x.shape[-1], x.shape[-1]))
    for first, second in _pairs(x.shape[-1], rotary_mode):
        matrix[second, first], matrix[first, second] = -1, 1
    turned = x @ (matrix if rotate is None else wide(rotate))
    return [Value(x * wide(r1) + turned * wide(r2), self.dtype.name)]


def npu_mrope(
    positions: Array,
    query: Array,
    key: Array,
    cos_sin_cache: Array,
    head_size: int,
    mrope_section: Sequence[int] = (0, 0, 0),
    rotary_mode: str = "half",
    cache_mode: str = "default",
) -> list[Value]:
    cosines, sines = np.split(wide(cos_sin_cache), 2, 1)

    def positions_for(j: int) -> Array:
        if positions.ndim == 1:
            return positions
        if cache_mode == "default":
            return np.asarray(positions[np.searchsorted(np.cumsum(mrope_section), j, "right")])
        return np.asarray(positions[j % 3 if j < 3 * mrope_section[1] else 0])

    results = []
    for x in (query, key):
        y = wide(x)
        for head in range(0, x.shape[1], head_size):
            for j, (first, second) in enumerate(_pairs(cos_sin_cache.shape[1], rotary_mode)):
                cos, sin = cosines[positions_for(j), j], sines[positions_for(j), j]
                a, b = wide(x[:, head + first]), wide(x[:, head + second])
                y[:, head + first], y[:, head + second] = a * cos - b * sin, b * cos + a * sin
        results.append(Value(y, x.dtype.name))
    return results


def npu_cross_entropy_loss(
    input: Array,
    target: Array,
    weight: Array | None = None,
    reduction: str = "mean",
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> list[Value]:
    log_p, classes = log_softmax(wide(input)), input.shape[1]
    weights = wide(weight, 1) * np.ones(classes)
    loss, total = np.zeros(len(input)), 0.0
    for row, label in enumerate(target):
        if label != ignore_index:
            wanted = (np.arange(classes) == label) * (
                1 - label_smoothing
            ) + label_smoothing / classes
            loss[row] = -(wanted * weights) @ log_p[row]
            total += weights[label]
    if reduction != "none":
        loss = loss.sum(keepdims=True) / (total if reduction == "mean" else 1)
    return [Value(each, input.dtype.name) for each in (loss, log_p, np.zeros(0), np.zeros(0))]
