"""Numbers of four bits, and MX blocks. ml_dtypes says what each code stands for."""

import ml_dtypes
import numpy as np

from records.references.values import Array, Value, wide

FP4, INT4 = "float4_e2m1fn", "int4"
_NUMBERS = {296: FP4, 292: "float8_e4m3fn", 291: "float8_e5m2"}


def type_named(given: int | str) -> str:
    return _NUMBERS.get(given, given)


def unpacked(array: Array, kind: str, axis: int = -1) -> Array:
    """In float64."""
    stored = np.ascontiguousarray(np.moveaxis(array, axis, -1)).view(np.uint8)
    codes = np.stack([stored % 16, stored // 16], -1).reshape(
        *stored.shape[:-1], 2 * stored.shape[-1]
    )
    return np.moveaxis(codes.view(getattr(ml_dtypes, kind)).astype(np.float64), -1, axis)


def packed(values: Array, kind: str, dtype: str) -> Value:
    codes = np.asarray(values).astype(getattr(ml_dtypes, kind)).view(np.uint8) % 16
    stored = np.ascontiguousarray(codes[..., ::2] + 16 * codes[..., 1::2]).view(dtype)
    return Value(stored.astype(np.float64 if dtype == "float32" else np.int64), dtype)


def powers(scales: Array) -> Array:
    return scales.view(ml_dtypes.float8_e8m0fnu).astype(np.float64)


def real_rows(x: Array, scales: Array | None = None) -> Array:
    """The values of (..., M, K), times their MX scales. Bytes hold FP4, and int32 int4."""
    kind = {"uint8": FP4, "int32": INT4}.get(x.dtype.name)
    values = unpacked(x, kind) if kind else wide(x)
    if scales is None:
        return values
    k = np.arange(values.shape[-1])
    return values * powers(scales)[..., k // 64, k // 32 % 2]


def real_weight(weight: Array, depth: int, scales: Array | None = None) -> Array:
    """The same for (..., K, N), where float32 holds FP4 too. Scales are (..., K / 64, N, 2)."""
    kind = {"uint8": FP4, "float32": FP4, "int32": INT4}.get(weight.dtype.name)
    axis = -1 if weight.shape[-2] == depth else -2
    values = unpacked(weight, kind, axis) if kind else wide(weight)
    if scales is None:
        return values
    k = np.arange(depth)
    return values * np.moveaxis(powers(scales), -1, -2)[..., k // 64, k // 32 % 2, :]


def _on_the_grid(values: Array, dtype: str, round_mode: str) -> Array:
    """Chooses between the two neighbours among all of the type's finite values."""
    element = getattr(ml_dtypes, dtype)
    every = np.arange(16 if dtype == FP4 else 256, dtype=np.uint8).view(element).astype(np.float64)
    grid = np.unique(every[np.isfinite(every)])
    values = np.clip(values, grid[0], grid[-1])
    below = grid[np.searchsorted(grid, values, "right") - 1]
    above = grid[np.minimum(np.searchsorted(grid, values), len(grid) - 1)]
    tie = np.where(values > 0, above, below) if round_mode == "round" else values.astype(element)
    nearest = np.where(values - below < above - values, below, above)
    chosen = np.where(values - below == above - values, wide(tie), nearest)
    return np.copysign(below if round_mode == "floor" else chosen, values)


def mx_quantized(
    x: Array,
    dtype: int | str = FP4,
    axis: int = -1,
    block: int = 32,
    round_mode: str = "rint",
    scale_alg: int = 0,
) -> list[Value]:
    dtype, axis = type_named(dtype), axis % x.ndim
    rows, top = np.moveaxis(x, axis, -1), float(ml_dtypes.finfo(getattr(ml_dtypes, dtype)).max)
    count = 2 * -(-rows.shape[-1] // (2 * block))
    codes, scales = np.zeros(rows.shape), np.zeros((*rows.shape[:-1], count), np.int64)
    for *row, index in np.ndindex(scales.shape):
        place = (*row, slice(index * block, (index + 1) * block))
        largest = np.abs(rows[place]).max(initial=0)
        if not np.isfinite(largest):
            codes[place], scales[(*row, index)] = 0 if dtype == FP4 else np.nan, 255
            continue
        exponent = -127
        if largest and scale_alg:
            exponent = max(np.ceil(np.log2(largest / top)), -127)
        elif largest:
            exponent = max(np.floor(np.log2(largest)) - np.floor(np.log2(top)), -127)
        codes[place] = _on_the_grid(rows[place] / 2.0**exponent, dtype, round_mode)
        scales[(*row, index)] = exponent + 127
    codes = np.moveaxis(codes, -1, axis)
    paired = np.moveaxis(scales.reshape(*scales.shape[:-1], count // 2, 2), -2, axis)
    y = packed(codes, FP4, "uint8") if dtype == FP4 else Value(codes, dtype)
    return [y, Value(paired, "uint8")]
