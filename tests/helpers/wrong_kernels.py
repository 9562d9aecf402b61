"""Kernels as someone else might write them, in float32 and with sums in an order of their own.

Each is right, until it is given the name of a fault to commit.
"""

import math
from pathlib import Path

import numpy as np

from foothill.core import dtypes
from foothill.reference.rounding import from_type, to_type

F32 = np.float32


def total(terms):
    """Along the last axis: lanes of 8 from the far end, and then across the lanes.

    A test may put another order in its place.
    """
    padding = [(0, 0)] * (terms.ndim - 1) + [(0, -terms.shape[-1] % 8)]
    padded = np.pad(terms[..., ::-1], padding)
    lanes = padded.reshape(*terms.shape[:-1], padded.shape[-1] // 8, 8).swapaxes(-1, -2)
    return np.ascontiguousarray(lanes).sum(-1).sum(-1)


def _divisor(width, fault):
    return (width // 32 + 1) * 32 if fault == "divides by a padded width" else width


def _epsilon(epsilon, fault):
    if epsilon == 1e-6:
        epsilon = {"flushes 1e-6 to 0": 0, "takes 1e-5 for 1e-6": 1e-5}.get(fault, epsilon)
    return 0 if fault == "ignores epsilon" else epsilon


def _a_step(values, dtype):
    """Between a half and the whole of the gap to the next value, or less for HiFloat8."""
    if dtype == "int8":
        return 1
    return (
        abs(values) * (2**-3 if dtype == "hifloat8" else float(dtypes.float_limits(dtype).eps)) / 2
    )


def _rounded(values, dtype, fault):
    values = np.asarray(values, np.float64)
    if fault == "is 0.05% too large":
        values = values * 1.0005
    if fault == "rounds ties the other way":
        values = values * (1 - 2**-40 if dtype == "hifloat8" else 1 + 2**-40)
    if fault == "rounds with a bias":
        values = values + np.nan_to_num(_a_step(values, dtype), posinf=0) / 8
    if fault == "clamps" and dtype not in dtypes.QUANTIZED:
        largest = from_type(
            (to_type(np.array([np.inf]), dtype).view(f"u{dtypes.SIZES[dtype]}") - 1).view(dtype),
            dtype,
        )
        values = np.where(np.isfinite(values), np.clip(values, -largest, largest), values)
    result = np.array(to_type(values, dtype))
    if dtype in dtypes.QUANTIZED and fault in ("truncates", "wraps", "rounds to integers"):
        held = np.unique(from_type(np.arange(256, dtype=np.uint8).view(result.dtype), dtype))
        held = held[np.isfinite(held)]
        if fault == "rounds to integers":
            return to_type(np.rint(values), dtype)
        if fault == "wraps":
            span = held[-1] - held[0] + 1
            return to_type(
                np.where(abs(values) > span / 2, -values % span + held[0], values), dtype
            )
        toward_zero = np.where(
            values < 0, np.searchsorted(held, values), np.searchsorted(held, values, "right") - 1
        )
        return np.where(np.isnan(values), result, to_type(held[toward_zero], dtype))
    if fault == "truncates":
        went_up = abs(from_type(result, dtype)) > abs(values)
        result.view(f"u{result.itemsize}")[went_up] -= 1
    return result


def add_rms_norm_quant(fault, x1, x2, gamma, epsilon, div_mode, dtype, rounding="fused", **rest):
    def step(values):
        return values.astype(x1.dtype).astype(F32) if rounding == "stepwise" else values

    def row(name, default):
        ignored = fault == f"ignores {name}" or name not in rest
        return F32(default) if ignored else rest[name].astype(F32).reshape(-1)

    x = step(x1.astype(F32) + x2.astype(F32)).reshape(-1, gamma.size)
    counted = x[:, : gamma.size - (fault == "stops one short")]
    squares = total(counted * counted)
    # As the manual asks, a row whose squares overflow float32 is summed in float64.
    squares = np.where(np.isinf(squares), total(counted.astype(float) ** 2), squares)
    epsilon = _epsilon(epsilon, fault)
    rstd = (1 / np.sqrt(squares / _divisor(gamma.size, fault) + epsilon)).astype(F32)[:, None]
    weights = 1 if fault == "ignores gamma" else gamma.astype(F32).reshape(-1)
    y = step(step(x * rstd) * (np.roll(weights, 1) if fault == "shifts gamma" else weights))
    results = {"x": x.astype(x1.dtype)}
    for index in "12" if "scales2" in rest else "1":
        scales = row(f"scales{index}", 1)
        q = y / scales if div_mode or fault == "ignores div_mode" else y * scales
        results[f"y{index}"] = _rounded(q + row(f"zero_points{index}", 0), dtype, fault)
    return {name: result.reshape(x1.shape) for name, result in results.items()}


def rms_norm(fault, x, gamma, epsilon):
    rows = x.astype(F32).reshape(-1, gamma.size)
    counted = rows[:, : gamma.size - (fault == "stops one short")]
    squares = total(counted * counted)
    if fault != "squares in float32":
        squares = np.where(np.isinf(squares), total(counted.astype(float) ** 2), squares)
    rstd = 1 / np.sqrt(squares / _divisor(gamma.size, fault) + _epsilon(epsilon, fault))
    weights = 1 if fault == "ignores gamma" else gamma.astype(F32).reshape(-1)
    y = rows * rstd.astype(F32)[:, None]
    y = y.astype(x.dtype).astype(F32) if fault == "rounds twice" else y
    y = y * (np.roll(weights, 1) if fault == "shifts gamma" else weights)
    rstd = rstd.astype(F32).reshape(x.shape[: x.ndim - gamma.ndim] + (1,) * gamma.ndim)
    return {"y": _rounded(y, x.dtype.name, fault).reshape(x.shape), "rstd": rstd}


def rms_norm_backward(fault, grad_y, x, gamma, rstd):
    grad, rows = (array.astype(F32).reshape(-1, gamma.size) for array in (grad_y, x))
    weights = 1 if fault == "ignores gamma" else gamma.astype(F32).reshape(-1)
    x_hat = rows * rstd.reshape(-1, 1)
    terms = (grad * weights * x_hat)[:, : gamma.size - (fault == "stops one short")]
    projection = total(terms)[:, None] / F32(_divisor(gamma.size, fault))
    grad_x = (grad * weights - x_hat * projection) * rstd.reshape(-1, 1)
    grad_gamma = total((grad * x_hat)[int(fault == "skips the first row") :].T)
    return {
        "grad_x": _rounded(grad_x, x.dtype.name, fault).reshape(x.shape),
        "grad_gamma": _rounded(grad_gamma, gamma.dtype.name, fault).reshape(gamma.shape),
    }


def _gate(fault, x, axis):
    """a, b and sigmoid(a)."""
    a, b = np.split(x.astype(F32), 2, axis)[:: -1 if fault == "gates with the second half" else 1]
    return (
        a,
        b,
        np.exp(a) / (1 + np.exp(a)) if fault == "overflows in exp" else 1 / (1 + np.exp(-a)),
    )


def swiglu(fault, x, axis):
    a, b, sigmoid = _gate(fault, x, axis)
    sigmoid = sigmoid.astype(x.dtype).astype(F32) if fault == "rounds twice" else sigmoid
    return {"y": _rounded(a * b * sigmoid, x.dtype.name, fault)}


def swiglu_backward(fault, grad_y, x, axis):
    grad, (a, b, sigmoid) = grad_y.astype(F32), _gate(fault, x, axis)
    halves = grad * b * (sigmoid + a * sigmoid * (1 - sigmoid)), grad * a * sigmoid
    return {"grad_x": _rounded(np.concatenate(halves, axis), x.dtype.name, fault)}


def _turned(fault, x, mode):
    width = x.shape[-1]
    columns = np.arange(width)
    partners = (
        (columns + width // 2) % width if mode == "half" or fault == "ignores mode" else columns ^ 1
    )
    return x[..., partners] * np.sign(columns - partners).astype(F32)


def rotary(fault, x, cos, sin, mode):
    values, cos, sin = (array.astype(F32) for array in (x, cos, sin))
    sin = np.roll(sin, 1, -1) if fault == "shifts sin" else sin
    return {"y": _rounded(values * cos + _turned(fault, values, mode) * sin, x.dtype.name, fault)}


def rotary_backward(fault, grad_y, cos, sin, mode):
    grad, cos, sin = (array.astype(F32) for array in (grad_y, cos, sin))
    turned = (
        _turned(fault, grad, mode) * sin
        if fault == "shifts sin"
        else _turned(fault, grad * sin, mode)
    )
    return {"grad_x": _rounded(grad * cos - turned, grad_y.dtype.name, fault)}


def dynamic_quant(fault, x, dtype, smooth_scales=None):
    is_smoothed = smooth_scales is not None and fault != "ignores smooth_scales"
    t = x.astype(F32) * (smooth_scales.astype(F32) if is_smoothed else 1)
    counted = abs(t[..., : t.shape[-1] - (fault == "stops one short")])
    scales = counted.max(-1, keepdims=True) / F32(dtypes.LARGEST[dtype])
    reciprocals = 1 / np.where(scales == 0, F32(1), scales)
    if fault == "keeps its reciprocal in 16 bits":
        reciprocals = to_type(reciprocals.astype(float), "bfloat16").astype(F32)
    return {"y": _rounded(t * reciprocals, dtype, fault), "scales": scales[..., 0]}


def add_rms_norm_dynamic_quant(fault, x1, x2, gamma, epsilon, beta=None, **rest):
    x = x1.astype(F32) + x2.astype(F32)
    of_the_norm = fault if str(fault).startswith(("ignores", "divides")) else None
    y = rms_norm(of_the_norm, x, gamma, _epsilon(epsilon, fault))["y"]
    y = y if beta is None or fault == "ignores beta" else y + beta.astype(F32)
    return {**dynamic_quant(fault, y, **rest), "x": x.astype(x1.dtype)}


def _spatial_axes(source, size, scales, layout, fault):
    scales = [None] * 3 if fault == "ignores scales" or not scales else scales
    axes = [layout.index(letter) for letter in "DHW"]
    return zip(axes, [source.shape[axis] for axis in axes], size, scales, strict=True)


def upsample_nearest3d(fault, x, output_size, layout, scales=None):
    for axis, i, o, scale in _spatial_axes(x, output_size, scales, layout, fault):
        step = F32(1 / scale) if scale else F32(i) / F32(o)
        places = (np.arange(o, dtype=F32) + F32(0.5 * (fault == "takes centres"))) * step
        x = x.take(np.minimum(places.astype(int), i - 1), axis)
    return {"out": x}


def upsample_nearest3d_backward(fault, grad_out, input_size, layout, scales=None):
    # Float64 shows a fault in the last rounding of any narrower type.
    sums = grad_out.astype(float if fault or grad_out.itemsize == 8 else F32, order="C")
    if fault == "loses a term":
        sums.reshape(-1)[sums.size // 2 :][:1] = 0
    bound = math.floor if fault == "takes floor for ceil" else math.ceil
    for axis, o, i, scale in reversed(
        [*_spatial_axes(grad_out, input_size, scales, layout, fault)]
    ):
        step = F32(scale) if scale else F32(o) / F32(i)
        starts = [min(bound(F32(index) * step), o) for index in range(1, i)]
        spans = np.split(np.moveaxis(sums, axis, -1), starts, -1)
        sums = np.stack([total(span) for span in spans], axis)
    return {"grad_input": _rounded(sums, grad_out.dtype.name, fault)}


def exp_segsum(fault, x):
    length = x.shape[-1]
    # Summed from the diagonal leftwards, where the reference sums downwards.
    terms = np.where(np.tri(length, dtype=bool), x.astype(float)[..., None, :], 0)
    from_column = np.flip(np.flip(terms, -1).cumsum(-1), -1)
    after_column = np.concatenate([from_column[..., 1:], np.zeros_like(terms[..., :1])], -1)
    sums = from_column if fault == "starts one early" else after_column
    decay = np.where(np.tri(length, dtype=bool), np.exp(sums), 0)
    return {"out": _rounded(decay, x.dtype.name, fault)}


def exp_segsum_backward(fault, grad_output, output):
    length, wide = output.shape[-1], float if fault else F32
    products = grad_output.astype(wide) * (
        1 if fault == "ignores gradSelf" else output.astype(wide)
    )
    if fault == "loses a tile":
        row, column = length * 3 // 4 // 16 * 16, length // 4 // 16 * 16
        products[..., row : row + 16, column : column + 16] *= length < 32
    # Along each row first, where the reference goes down each column.
    before_column = np.cumsum(products, -1)
    if fault != "counts the diagonal":
        before_column = np.concatenate(
            [np.zeros_like(products[..., :1]), before_column[..., :-1]], -1
        )
    terms = np.where(np.tri(length, dtype=bool), before_column, 0)
    return {"grad_input": _rounded(total(terms.swapaxes(-1, -2)), output.dtype.name, fault)}


def _norms(fault, lines):
    kept = {
        "stops one short": lines.shape[-1] - 1,
        "sums whole vectors": lines.shape[-1] // 16 * 16,
    }
    if lines.shape[-1] > 64:  # a fault that short inputs do not show
        lines = lines[..., : kept.get(fault)]
    squares = total(lines.astype(F32 if fault == "squares in float32" else float) ** 2)
    return _rounded(np.where(np.isinf(lines).any(-1), np.inf, np.sqrt(squares)), "float32", fault)


def normf(fault, a, n):
    lengths = np.full_like(n, a.size) if fault == "ignores n" else np.asarray(n)
    norms = [_norms(fault, a[: max(length, 1)]) for length in lengths.flat]
    return {"out": np.reshape(norms, lengths.shape)}


def norm(fault, a, axis=-1):
    lines = np.moveaxis(a, axis, -1)
    return {"out": _norms(fault, a.reshape(lines.shape) if fault == "ignores axis" else lines)}


def _lose_the_tail(array):
    width = array.shape[-1] if array.ndim else 0
    if width > 16:
        array[..., width // 16 * 16 :] = 0


def _repeat_a_row(array):
    rows = array.reshape(-1, array.shape[-1] if array.ndim > 1 and array.size else 1)
    if len(rows) > 2:
        rows[-1] = rows[-2]


def _raise_the_last_row(array):
    """By one code, away from zero in the float types."""
    if array.size:
        codes = array if array.dtype == np.int8 else array.view(f"u{array.itemsize}")
        row = codes.reshape(-1, array.shape[-1] if array.ndim else 1)[-1]
        row[row < np.iinfo(row.dtype).max] += 1


def _transpose(array):
    if array.ndim > 1:
        array[...] = array.swapaxes(-1, -2).copy().reshape(array.shape)


# These spoil any operator's result after it has been computed.
SPOILERS = {
    "loses the tail": _lose_the_tail,
    "repeats a row": _repeat_a_row,
    "is one code off in its last row": _raise_the_last_row,
    "transposes": _transpose,
    "leaves zeros": lambda array: array.reshape(-1).view(np.uint8).fill(0),
    "leaves fresh memory": lambda array: array.reshape(-1).view(np.uint8).fill(0xFF),
}


def results_of(kernel, fault, arguments):
    with np.errstate(all="ignore"):
        results = {name: np.array(a, order="C") for name, a in kernel(fault, **arguments).items()}
    for name in results.keys() - {"x", "rstd"}:  # left right, so the main result must show it
        SPOILERS.get(fault, lambda _: None)(results[name])
    return results


def write_results(kernel, fault, folder, cases):
    """As a user would: from the manifest alone, to raw dumps."""
    for case in cases:
        inputs = {
            name: np.fromfile(folder / t["file"], dtypes.storage(t["dtype"])).reshape(t["shape"])
            for name, t in case["inputs"].items()
        }
        (own := Path("mine", case["name"])).mkdir(parents=True, exist_ok=True)
        for name, array in results_of(kernel, fault, inputs | case["attributes"]).items():
            array.tofile(own / f"{name}.bin")
