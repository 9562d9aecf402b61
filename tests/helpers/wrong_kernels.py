"""Kernels as someone else might write them, in float32 and with sums in an order of their own.

Each is right, until it is given the name of a fault to commit.
"""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from foothill.core import dtypes
from foothill.reference.rounding import from_type, to_type

F32 = np.float32

# The kinds of fault that the manual says a suite catches.
TAIL, ROW, TRUNCATION, OVERFLOW, BOUNDARY, IGNORED, TRANSPOSED, UNWRITTEN, STALE = KINDS = (
    "a lost tail",
    "one wrong row",
    "truncation in place of rounding",
    "a wrong answer to overflow",
    "a shifted boundary",
    "an ignored scale or attribute",
    "a transposed result",
    "nothing written",
    "a stale result",
)


class Fault(NamedTuple):
    name: str
    kind: str
    is_against_the_page: bool = True
    # The output types in which it changes nothing, or stays within the accuracy clause.
    harmless_in: tuple = ()


def _sum_backwards(terms):
    """Along the last axis: lanes of 8 from the far end, and then across the lanes."""
    padding = [(0, 0)] * (terms.ndim - 1) + [(0, -terms.shape[-1] % 8)]
    padded = np.pad(terms[..., ::-1], padding)
    lanes = padded.reshape(*terms.shape[:-1], padded.shape[-1] // 8, 8).swapaxes(-1, -2)
    return np.ascontiguousarray(lanes).sum(-1).sum(-1)


def _rounded(values, dtype, fault):
    values = np.asarray(values, np.float64)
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
    squares = _sum_backwards(counted * counted)
    # As the manual asks, a row whose squares overflow float32 is summed in float64.
    squares = np.where(np.isinf(squares), _sum_backwards(counted.astype(float) ** 2), squares)
    epsilon = 0 if fault == "ignores epsilon" else epsilon
    rstd = (1 / np.sqrt(squares / gamma.size + epsilon)).astype(F32)[:, None]
    weights = 1 if fault == "ignores gamma" else gamma.astype(F32).reshape(-1)
    y = step(step(x * rstd) * (np.roll(weights, 1) if fault == "shifts gamma" else weights))
    results = {"x": x.astype(x1.dtype)}
    for index in "12" if "scales2" in rest else "1":
        scales = row(f"scales{index}", 1)
        q = y / scales if div_mode or fault == "ignores div_mode" else y * scales
        results[f"y{index}"] = _rounded(q + row(f"zero_points{index}", 0), dtype, fault)
    return {name: each.reshape(x1.shape) for name, each in results.items()}


def rms_norm(fault, x, gamma, epsilon):
    rows = x.astype(F32).reshape(-1, gamma.size)
    counted = rows[:, : gamma.size - (fault == "stops one short")]
    squares = _sum_backwards(counted * counted)
    if fault != "squares in float32":
        squares = np.where(np.isinf(squares), _sum_backwards(counted.astype(float) ** 2), squares)
    rstd = 1 / np.sqrt(squares / gamma.size + (0 if fault == "ignores epsilon" else epsilon))
    weights = 1 if fault == "ignores gamma" else gamma.astype(F32).reshape(-1)
    y = (
        rows
        * rstd.astype(F32)[:, None]
        * (np.roll(weights, 1) if fault == "shifts gamma" else weights)
    )
    return {"y": _rounded(y, x.dtype.name, fault).reshape(x.shape), "rstd": rstd.astype(F32)}


def rms_norm_backward(fault, grad_y, x, gamma, rstd):
    grad, rows = (each.astype(F32).reshape(-1, gamma.size) for each in (grad_y, x))
    weights = 1 if fault == "ignores gamma" else gamma.astype(F32).reshape(-1)
    x_hat = rows * rstd.reshape(-1, 1)
    terms = (grad * weights * x_hat)[:, : gamma.size - (fault == "stops one short")]
    projection = _sum_backwards(terms)[:, None] / F32(gamma.size)
    grad_x = (grad * weights - x_hat * projection) * rstd.reshape(-1, 1)
    grad_gamma = _sum_backwards((grad * x_hat)[int(fault == "skips the first row") :].T)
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
    values, cos, sin = (each.astype(F32) for each in (x, cos, sin))
    sin = np.roll(sin, 1, -1) if fault == "shifts sin" else sin
    return {"y": _rounded(values * cos + _turned(fault, values, mode) * sin, x.dtype.name, fault)}


def rotary_backward(fault, grad_y, cos, sin, mode):
    grad, cos, sin = (each.astype(F32) for each in (grad_y, cos, sin))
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
    return {"y": _rounded(t * reciprocals, dtype, fault), "scales": scales[..., 0]}


def add_rms_norm_dynamic_quant(fault, x1, x2, gamma, epsilon, beta=None, **rest):
    x = x1.astype(F32) + x2.astype(F32)
    y = rms_norm(fault if "ignores" in str(fault) else None, x, gamma, epsilon)["y"]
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
    sums = grad_out.astype(float if fault or grad_out.itemsize == 8 else F32)
    bound = math.floor if fault == "takes floor for ceil" else math.ceil
    for axis, o, i, scale in reversed(
        [*_spatial_axes(grad_out, input_size, scales, layout, fault)]
    ):
        step = F32(scale) if scale else F32(o) / F32(i)
        starts = [min(bound(F32(index) * step), o) for index in range(1, i)]
        spans = np.split(np.moveaxis(sums, axis, -1), starts, -1)
        sums = np.stack([_sum_backwards(span) for span in spans], axis)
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
    # Along each row first, where the reference goes down each column.
    before_column = np.cumsum(products, -1)
    if fault != "counts the diagonal":
        before_column = np.concatenate(
            [np.zeros_like(products[..., :1]), before_column[..., :-1]], -1
        )
    terms = np.where(np.tri(length, dtype=bool), before_column, 0)
    return {
        "grad_input": _rounded(_sum_backwards(terms.swapaxes(-1, -2)), output.dtype.name, fault)
    }


def _norms(fault, lines):
    kept = {
        "stops one short": lines.shape[-1] - 1,
        "sums whole vectors": lines.shape[-1] // 16 * 16,
    }
    if lines.shape[-1] > 64:  # a fault that short inputs do not show
        lines = lines[..., : kept.get(fault)]
    squares = _sum_backwards(lines.astype(F32 if fault == "squares in float32" else float) ** 2)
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


def _transpose(array):
    if array.ndim > 1:
        array[...] = array.swapaxes(-1, -2).copy().reshape(array.shape)


# These spoil any operator's result after it has been computed.
SPOILERS = {
    "loses the tail": _lose_the_tail,
    "repeats a row": _repeat_a_row,
    "transposes": _transpose,
    "leaves zeros": lambda array: array.reshape(-1).view(np.uint8).fill(0),
    "leaves fresh memory": lambda array: array.reshape(-1).view(np.uint8).fill(0xFF),
}


def write_results(kernel, fault, folder, cases):
    """As a user would: from the manifest alone, to raw dumps."""
    for case in cases:
        inputs = {
            name: np.fromfile(folder / t["file"], dtypes.storage(t["dtype"])).reshape(t["shape"])
            for name, t in case["inputs"].items()
        }
        with np.errstate(all="ignore"):
            results = kernel(fault, **inputs, **case["attributes"])
        (own := Path("mine", case["name"])).mkdir(parents=True, exist_ok=True)
        for name, result in results.items():
            array = np.array(result, order="C")
            if name not in ("x", "rstd"):  # left right, so the main result must show the fault
                SPOILERS.get(fault, lambda _: None)(array)
            array.tofile(own / f"{name}.bin")


COMMON = [
    Fault("loses the tail", TAIL),
    Fault("repeats a row", ROW),
    Fault("transposes", TRANSPOSED),
    Fault("leaves zeros", UNWRITTEN),
    Fault("leaves fresh memory", UNWRITTEN),
    Fault("answers earlier inputs", STALE),
]
_OF_NORMS = [
    Fault("sums whole vectors", TAIL),
    Fault("stops one short", BOUNDARY),
    Fault("clamps", OVERFLOW),
    Fault("squares in float32", OVERFLOW),
]
_OF_FLOATS = [*COMMON, Fault("truncates", TRUNCATION, harmless_in=("float32",))]
_OF_GATES = [
    *_OF_FLOATS,
    Fault("gates with the second half", TRANSPOSED),
    Fault("overflows in exp", OVERFLOW),
]
_OF_ROTATIONS = [*_OF_FLOATS, Fault("shifts sin", BOUNDARY), Fault("ignores mode", IGNORED)]
_OF_DYNAMIC_SCALES = [
    *COMMON,
    Fault("truncates", TRUNCATION),
    Fault("stops one short", BOUNDARY),
    Fault("ignores smooth_scales", IGNORED),
]
_PARAMETERS = "gamma", "scales1", "zero_points1", "scales2", "zero_points2", "epsilon", "div_mode"

FAULTS = {
    add_rms_norm_quant: [
        *COMMON,
        Fault("truncates", TRUNCATION),
        Fault("wraps", OVERFLOW, is_against_the_page=False),
        Fault("shifts gamma", BOUNDARY),
        Fault("stops one short", BOUNDARY),
        *(Fault(f"ignores {name}", IGNORED) for name in _PARAMETERS),
    ],
    rms_norm: [
        *_OF_FLOATS,
        Fault("squares in float32", OVERFLOW, harmless_in=("float16",)),
        Fault("shifts gamma", BOUNDARY),
        Fault("stops one short", BOUNDARY),
        Fault("ignores gamma", IGNORED),
        Fault("ignores epsilon", IGNORED),
    ],
    rms_norm_backward: [
        *_OF_FLOATS,
        Fault("stops one short", BOUNDARY),
        Fault("skips the first row", BOUNDARY),
        Fault("ignores gamma", IGNORED),
    ],
    swiglu: _OF_GATES,
    swiglu_backward: _OF_GATES,
    rotary: _OF_ROTATIONS,
    rotary_backward: _OF_ROTATIONS,
    dynamic_quant: _OF_DYNAMIC_SCALES,
    add_rms_norm_dynamic_quant: [
        *_OF_DYNAMIC_SCALES,
        *(Fault(f"ignores {name}", IGNORED) for name in ("gamma", "beta", "epsilon")),
    ],
    upsample_nearest3d: [
        *COMMON,
        Fault("takes centres", BOUNDARY),
        Fault("ignores scales", IGNORED),
    ],
    upsample_nearest3d_backward: [
        *COMMON,
        Fault("truncates", TRUNCATION, False, harmless_in=("float64",)),
        Fault("clamps", OVERFLOW, False, harmless_in=("float64",)),
        Fault("takes floor for ceil", BOUNDARY),
        Fault("ignores scales", IGNORED),
    ],
    exp_segsum: [
        *COMMON,
        Fault("truncates", TRUNCATION, harmless_in=("float32",)),
        Fault("clamps", OVERFLOW),
        Fault("starts one early", BOUNDARY),
    ],
    exp_segsum_backward: [
        *COMMON,
        Fault("truncates", TRUNCATION, False),
        Fault("clamps", OVERFLOW, False),
        Fault("counts the diagonal", BOUNDARY),
        Fault("ignores gradSelf", IGNORED),
    ],
    normf: [*COMMON, *_OF_NORMS, Fault("ignores n", IGNORED)],
    norm: [*(f for f in COMMON if f.kind != TAIL), *_OF_NORMS, Fault("ignores axis", IGNORED)],
}
