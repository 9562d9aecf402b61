"""The record of static quantisation, which no command offers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill.catalog.arrays import normal, uniform
from foothill.catalog.record import Arguments
from foothill.core.dtypes import BFLOAT16, E4M3FN, FLOAT16, FLOAT32, INT8, INT32, UINT8
from foothill.core.float_mode import standard_floats
from foothill.core.tensor import Array, Shape
from foothill.ops.quantize import Quantize, quantize
from foothill.reference.pieces import plain
from foothill.reference.rounding import to_type
from kernel_records.record import KernelRecord, Refusal, Samples, exactly


@standard_floats
def _quantized(
    x: Array, scales: Array, zero_points: Array | None, dtype: str, axis: int, div_mode: bool
) -> NDArray[Any]:
    """The formula's two steps are float32 by definition."""
    lines = np.moveaxis(plain(x).astype(np.float32), axis, -1)
    steps, zeros = (plain(0 if p is None else p).astype(np.float32) for p in (scales, zero_points))
    q = (lines / steps if div_mode else lines * steps) + zeros
    return np.moveaxis(to_type(q.astype(np.float64), dtype), -1, axis)


def _call(shape: Shape, x_type: str, dtype: str, axis: int, zeros: str | None) -> Arguments:
    return {
        "x": normal(shape, x_type),
        "scales": uniform(shape[axis], 0.01, 0.05),
        "zero_points": uniform(shape[axis], 0, 9, zeros) if zeros else None,
        **{"dtype": dtype, "axis": axis, "div_mode": dtype != INT32},
    }


def _samples() -> Samples:
    yield "int8", _call((3, 67, 531), BFLOAT16, INT8, -1, BFLOAT16)
    yield "uint8", _call((3, 531, 19), FLOAT16, UINT8, 1, UINT8)
    yield "int32", _call((3, 20_001), FLOAT32, INT32, 1, INT8)


def _small_samples(n: int) -> Samples:
    yield "uint8", _call((n, n + 2, n + 1), FLOAT32, UINT8, 1, UINT8)
    yield "int32", _call((n, n + 2), BFLOAT16, INT32, -1, INT8)
    yield "e4m3fn", _call((n + 1,), FLOAT16, E4M3FN, 0, None)


def _refusals() -> Iterator[Refusal]:
    call = _call((2, 8), FLOAT32, INT8, 1, None)
    yield Refusal(call | {"axis": 0}, ["scales has shape (8,)", "(2,)"])
    yield Refusal(call | {"axis": 2}, ["axis is 2"])
    yield Refusal(call | {"zero_points": np.zeros(8, np.int64)}, ["zero_points is int64"])
    yield Refusal(call | {"scales": 0 * normal(8)}, ["scales holds a 0"], reads_values=True)


RECORDS = [
    KernelRecord(
        quantize,
        Quantize,
        reference=_quantized,
        accuracy=exactly(_quantized),
        samples=_samples,
        small_samples=_small_samples,
        refusals=_refusals,
        formula=None,
    ),
]
