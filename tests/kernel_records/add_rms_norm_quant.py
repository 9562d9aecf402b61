"""Samples, refusals and formulas for AddRmsNormQuant."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from foothill.catalog.arrays import normal, uniform
from foothill.catalog.record import Arguments
from foothill.core.dtypes import (
    BFLOAT16,
    E5M2,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    HIFLOAT8,
    INT8,
    INT32,
    QUANTIZED,
)
from foothill.core.errors import MISSING
from foothill.core.tensor import Shape
from kernel_records.record import Refusal, Samples, extend


def full_call(shape: Shape, row_rank: int, x_type: str, dtype: str, **options: Any) -> Arguments:
    """With every optional tensor but the second zero points, in a mixture of types."""
    row = shape[-row_rank:]
    return {
        "x1": normal(shape, x_type, 1),
        "x2": normal(shape, x_type, 2),
        "gamma": normal(row, x_type, 3),
        "beta": normal(row, x_type, 4),
        "scales1": uniform(row, 0.01, 0.05, FLOAT32, 5),
        "zero_points1": uniform(row, -9, 9, INT32, 6),
        "scales2": uniform(row, 0.5, 3, x_type, 7),
        "dtype": dtype,
        **options,
    }


def _samples() -> Samples:
    for index, dtype in enumerate(QUANTIZED):
        x_type = FLOATS[index % 3]
        yield dtype, full_call((3, 67, 531), 1, x_type, dtype)
        yield f"stepwise {dtype}", full_call((70, 3, 7), 2, x_type, dtype, rounding="stepwise")
    yield "wide", full_call((3, 40_003), 1, BFLOAT16, INT8, div_mode=False)


def _small_samples(n: int) -> Samples:
    x1, x2 = normal((2, n, 1, n + 2, 2 * n))
    yield (
        "numbers",
        {"x1": x1, "x2": x2, "gamma": normal(2 * n), "scales1": 0.05, "zero_points1": 3},
    )
    yield "two axes", full_call((n - 1, n, n + 2, n + 4), 2, FLOAT16, E5M2)
    yield "wide", full_call((n - 1, n + 8197), 1, BFLOAT16, HIFLOAT8)
    x1, x2 = normal((2, n, n + 29), FLOAT16)
    scales = uniform(n + 29, 0.02, 0.04)
    yield (
        "as on the page",
        {"x1": x1, "x2": x2, "gamma": normal(n + 29, FLOAT16), "scales1": scales},
    )


def _refusals() -> Iterator[Refusal]:
    x = normal((2, 4, 8))
    call = {"x1": x, "x2": x, "gamma": x[0], "scales1": x[0, 0]}
    table: list[tuple[Arguments, list[str]]] = [
        ({"x1": normal((2, 4, 8), FLOAT64)}, ["x1", "float64", "bfloat16"]),
        ({"x1": normal((1,) * 8 + (8,))}, ["x1", "1 to 8"]),
        ({"x2": normal((2, 4, 8), FLOAT16)}, ["x2", "float16", "float32"]),
        ({"x2": normal((4, 8))}, ["x2", "(2, 4, 8)"]),
        ({"gamma": normal(4)}, ["gamma", "trailing"]),
        ({"gamma": normal(1)}, ["gamma", "trailing"]),
        ({"gamma": normal(())}, ["gamma", "0 dimensions"]),
        ({"gamma": 1.0}, ["gamma", "0 dimensions"]),
        ({"beta": normal(8)}, ["beta", "(4, 8)"]),
        ({"scales1": normal((4, 1))}, ["scales1", "(1, 8)"]),
        ({"scales1": normal((1, 1, 8))}, ["scales1", "(1, 8)"]),
        ({"scales1": np.ones(8, np.int32)}, ["scales1", "int32"]),
        ({"scales1": True}, ["scales1", "number"]),
        ({"scales2": normal(0)}, ["scales2", "(0,)"]),
        ({"zero_points1": normal((4, 8))}, ["zero_points1", "scales1"]),
        ({"zero_points1": np.ones(8, np.int8)}, ["zero_points1", "int8", "int32"]),
        ({"zero_points2": 0}, ["zero_points2", "second scales"]),
        ({"epsilon": -1e-9}, ["epsilon"]),
        ({"epsilon": float("nan")}, ["epsilon"]),
        ({"epsilon": "small"}, ["epsilon", "number"]),
        ({"epsilon": np.float32}, ["epsilon", "number"]),
        ({"div_mode": "false"}, ["div_mode"]),
        ({"dtype": "uint8"}, ["dtype", "hifloat8"]),
        ({"rounding": "nearest"}, ["rounding", "stepwise"]),
        ({"out": (None, None)}, ["out", "(y1, y2, x)"]),
        ({"dtype": "hifloat8", "out": (np.zeros((2, 4, 8), np.int8), None, None)}, ["y1", "int8"]),
        ({"dtype": np.float16}, ["dtype", "float16"]),
    ]
    for change, words in table:
        yield Refusal(call | change, words)
    yield Refusal(call | {"x2": "wrong", "scales1": None}, ["scales1 is missing"], MISSING)
    yield Refusal(call | {"scales1": 1e-60}, ["scales1", "1e-60", "0"], reads_values=True)
    yield Refusal(call | {"scales2": 0 * x[0, 0]}, ["scales2 holds a 0"], reads_values=True)
    yield Refusal(call, ["x1 is float32", "product 950 accepts"], product="a2")
    half = (
        call | dict.fromkeys(["x1", "x2"], normal((2, 8), FLOAT16)) | {"gamma": normal(8, FLOAT16)}
    )
    yield Refusal(half | {"div_mode": False}, ["div_mode is false"], product="a3")
    yield Refusal(half, ["x1 has rows of 16 bytes"], product="inference")


RECORDS = [
    extend(
        "add_rms_norm_quant",
        samples=_samples,
        small_samples=_small_samples,
        refusals=_refusals,
        formula=lambda x1, x2, **_: (None, None, x1 + x2),
    ),
]
