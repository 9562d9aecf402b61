"""Rotary embedding."""

from collections.abc import Sequence

import numpy as np

from records.references.values import Array, Value, wide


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
