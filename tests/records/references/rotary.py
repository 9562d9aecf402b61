"""Rotary embedding."""

from collections.abc import Sequence
from typing import Any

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


def npu_rotary_embedding(is_neox_style: bool, **others: Any) -> list[Value]:
    return npu_mrope(**others, rotary_mode="half" if is_neox_style else "interleave")


def npu_apply_rotary_pos_emb(
    query: Array, key: Array, cos: Array, sin: Array, layout: str = "", rotary_mode: str = "half"
) -> list[Value]:
    """The tables broadcast in every layout."""
    width, cos, sin = cos.shape[-1], wide(cos), wide(sin)
    pairs = _pairs(width, rotary_mode)
    if rotary_mode == "quarter":
        pairs = [(i + h, j + h) for h in (0, width // 2) for i, j in _pairs(width // 2, "half")]
    results = []
    for given in (query, key):
        x, y = wide(given), wide(given)
        for i, j in pairs:
            y[..., i] = x[..., i] * cos[..., i] - x[..., j] * sin[..., i]
            y[..., j] = x[..., j] * cos[..., j] + x[..., i] * sin[..., j]
        results.append(Value(y, given.dtype.name))
    return results


def npu_interleave_rope(x: Array, cos: Array, sin: Array) -> list[Value]:
    a, b = wide(x[..., 0::2]), wide(x[..., 1::2])
    y = np.concatenate([a, b], -1) * wide(cos) + np.concatenate([-b, a], -1) * wide(sin)
    return [Value(y, x.dtype.name)]


def _cache_after(cache: Array, rows: Array, index: Array, mode: str) -> Value:
    after, (batch, _, tokens, width), block_size = wide(cache).copy(), rows.shape, cache.shape[1]
    for b, s in np.ndindex(batch, tokens):
        run, step = divmod(s, block_size) if "BLK" in mode else (s, 0)
        if (start := index.reshape(batch, -1)[b, run]) < 0:
            continue
        block, place = divmod(start + step, block_size)
        if mode == "Norm":
            after[b, 0, start] = rows[b, 0, s]
        elif "NZ" in mode:
            piece, d = 32 // cache.itemsize, np.arange(width)
            offsets = (d // piece * block_size + place) * piece + d % piece
            after[block].flat[offsets] = rows[b, 0, s]
        else:
            after[block, place, 0] = rows[b, 0, s]
    return Value(after, cache.dtype.name)


def npu_kv_rmsnorm_rope_cache(
    kv: Array,
    gamma: Array,
    cos: Array,
    sin: Array,
    index: Array,
    k_cache: Array,
    ckv_cache: Array,
    k_rope_scale: Array | None = None,
    c_kv_scale: Array | None = None,
    epsilon: float = 1e-5,
    cache_mode: str = "Norm",
    is_output_kv: bool = False,
) -> list[Value]:
    latent, rope = np.split(wide(kv), [len(gamma)], -1)
    c = latent / np.sqrt(np.mean(latent**2, -1, keepdims=True) + epsilon) * wide(gamma)
    k = npu_interleave_rope(rope, cos, sin)[0].exact
    is_defined = is_output_kv and cache_mode != "Norm"
    return [
        _cache_after(k_cache, k * wide(k_rope_scale, 1), index, cache_mode),
        _cache_after(ckv_cache, c * wide(c_kv_scale, 1), index, cache_mode),
        Value(k * is_defined, kv.dtype.name),
        Value(c * is_defined, kv.dtype.name),
    ]
