"""Samples, refusals and formulas for nearest-neighbour upsampling and its gradient."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from foothill import reference
from foothill.catalog.arrays import normal
from foothill.catalog.record import Arguments
from foothill.catalog.upsample_nearest3d import arguments_for
from foothill.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FLOATS
from foothill.core.errors import MISSING
from foothill.core.tensor import Shape
from foothill.ops.upsample_nearest3d import LAYOUTS
from kernel_records.record import Refusal, Samples, extend


def _samples(is_forward: bool) -> Samples:
    def call(large: Shape, small: Shape, dtype: str, layout: str = "NCDHW") -> Arguments:
        source, target = (small, large) if is_forward else (large, small)
        size = tuple(target[axis] for axis in LAYOUTS[layout][2:])
        return arguments_for(is_forward, normal(source, dtype), size, layout)

    for dtype in (*FLOATS, FLOAT64):
        yield f"{dtype} NCDHW", call((3, 5, 9, 23, 85), (3, 5, 4, 25, 37), dtype)
        yield f"{dtype} NDHWC", call((3, 9, 23, 21, 19), (3, 4, 25, 8, 19), dtype, "NDHWC")
    yield "by two", call((2, 3, 4, 6, 70), (2, 3, 2, 3, 35), FLOAT32 if is_forward else BFLOAT16)
    yield "long lines", call((2, 1, 2, 3, 7001), (2, 1, 1, 2, 1300), FLOAT32)
    yield "three channels", call((2, 2, 3, 901, 3), (2, 1, 2, 450, 3), BFLOAT16, "NDHWC")


def _small_forwards(n: int) -> Samples:
    yield "by scales", {"x": normal((n, 1, n - 1, n + 1, n + 2)), "scales": (1.5, 2, 2.3)}
    yield (
        "float16",
        arguments_for(True, normal((n - 1, n, n + 1, n + 2, n + 3), FLOAT16), (n, 2 * n, 4 * n)),
    )
    yield "NDHWC", arguments_for(True, normal((1, n - 1, n, n + 1, n + 2)), n + 3, "NDHWC")


def _small_backwards(n: int) -> Samples:
    grad = normal((n - 1, n, n + 1, n + 2, 3 * n), FLOAT64)
    yield "five sizes", arguments_for(False, grad, (n - 1, n, n - 1, n + 3, n + 1))
    grad = normal((n - 1, 1, 2 * n - 2, 2 * n, 2 * n + 28), BFLOAT16)
    yield "by two", arguments_for(False, grad, (n - 1, n, n + 14))
    yield "NDHWC", arguments_for(False, normal((n - 1, n, n + 1, n + 2, n)), n - 1, "NDHWC")


def _forward_refusals() -> Iterator[Refusal]:
    x = normal((1, 1, 2, 2, 2))
    yield Refusal({"x": x}, ["output_size", "scales"], MISSING)
    for scales in (0.4, 0, (2, None, 2), 1e30):
        yield Refusal({"x": x, "scales": scales}, ["scales", "output_size"])
    yield Refusal({"x": x, "output_size": 5, "scales": 2}, ["scales", "upsampled size, 5"])
    yield Refusal({"x": x[:0], "scales": 2}, ["product a2 refuses an empty one"], product="a2")


def _backward_refusals() -> Iterator[Refusal]:
    cube, half = (1, 1, 4, 4, 4), (2, 2, 2)
    table: list[tuple[Shape, Any, dict[str, Any], list[str]]] = [
        ((1, 4, 4, 4), half, {}, ["grad_out", "5"]),
        ((1, 0, 4, 4, 4), half, {}, ["grad_out", "empty"]),
        ((1, 1, 4, 0, 4), half, {}, ["grad_out", "empty"]),
        (cube, (2, 2), {}, ["input_size", "3 or 5"]),
        (cube, range(10**30), {}, ["input_size", "range"]),
        (cube, (2, 0, 2), {}, ["input_size"]),
        (cube, (2, 2.5, 2), {}, ["input_size[1]", "integer"]),
        ((1, 3, 4, 4, 4), (1, 2, 2, 2, 2), {}, ["input_size", "N and C"]),
        ((1, 4, 4, 4, 3), (1, 3, 2, 2, 2), {"layout": "NDHWC"}, ["input_size", "N and C"]),
        (cube, half, {"layout": "NHWC"}, ["layout", "NDHWC"]),
        (cube, half, {"scales": 2.5}, ["scales", "2.5"]),
        (cube, half, {"scales": 0.5}, ["scales", "0.5"]),
        (cube, half, {"scales": (2, 2)}, ["scales", "3"]),
        (cube, half, {"scales": float("nan")}, ["scales", "finite"]),
        (cube, half, {"scales": -np.inf}, ["scales", "finite"]),
        (cube, half, {"scales": 1e308}, ["scales"]),
        ((1, 1, 1, 1, 2**20 + 1), (1, 1, 1), {}, ["grad_out", "2^20"]),
        ((2**20 + 1, 1, 1, 1, 1), (1, 1, 1), {}, ["grad_out", "2^20"]),
        ((1, 1, 1, 1, 1), (1, 1, 2**20 + 1), {}, ["input_size", "2^20"]),
        ((2, 2**10, 2**10, 2**10, 1), (1, 1, 1), {}, ["grad_out", "2^31"]),
        ((1, 1, 1, 1, 1), (1, 2**16, 2**15), {}, ["H * W", "2^31"]),
        ((1, 1, 2**10, 2**10, 15 * 2**10 - 1), (1, 1, 1), {}, ["60 GB"]),
    ]
    for shape, size, options, words in table:
        yield Refusal(
            arguments_for(False, np.broadcast_to(np.float32(0), shape), size, **options), words
        )
    yield Refusal(
        arguments_for(False, normal(cube), half), ["does not support"], product="inference"
    )


def _resampled(is_forward: bool, source: Any, size: Any, scales: Any, layout: str) -> Any:
    """A matrix product along each axis. The reference finds each matrix from an identity."""
    function = reference.upsample_nearest3d if is_forward else reference.upsample_nearest3d_backward
    zeros = np.zeros(source.shape, np.float32)
    shape = function(zeros, size, scales=scales, layout=layout).shape
    for axis, scale in zip(LAYOUTS[layout][2:], scales or [None] * 3, strict=True):
        identity = np.eye(source.shape[axis])[None, :, None, None]
        matrix = function(identity, (1, 1, shape[axis]), scales=(None, None, scale))[0, :, 0, 0]
        source = (source.movedim(axis, -1) @ source.new_tensor(matrix)).movedim(-1, axis)
    return source


RECORDS = [
    extend(
        "upsample_nearest3d_backward",
        samples=lambda: _samples(is_forward=False),
        small_samples=_small_backwards,
        refusals=_backward_refusals,
        formula=lambda grad_out, input_size, layout: _resampled(
            False, grad_out, input_size, None, layout
        ),
    ),
    extend(
        "upsample_nearest3d",
        samples=lambda: _samples(is_forward=True),
        small_samples=_small_forwards,
        refusals=_forward_refusals,
        formula=lambda x, output_size=None, scales=None, layout="NCDHW": _resampled(
            True, x, output_size, scales, layout
        ),
    ),
]
