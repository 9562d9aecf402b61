"""The records of the operators that only change a type: quantisation, and HiFloat8's two."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill.catalog.arrays import normal, uniform
from foothill.catalog.record import Arguments, Record, Refusal, Samples
from foothill.core.dtypes import (
    BFLOAT16,
    E4M3FN,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    HIFLOAT8,
    INT8,
    INT32,
    UINT8,
)
from foothill.core.float_mode import standard_floats
from foothill.core.tensor import Array, Shape
from foothill.ops.hifloat8 import Decode, Encode, decode, encode
from foothill.ops.quantize import Quantize, quantize
from foothill.reference.accuracy import Verdict
from foothill.reference.pieces import plain
from foothill.reference.rounding import from_type, to_type, values_of


def _exactly(expected: Callable[..., NDArray[Any]]) -> Callable[..., Verdict]:
    """The clause of an operator whose every element is fixed."""

    def accuracy(result: Array, **arguments: Any) -> Verdict:
        wanted, actual = expected(**arguments), plain(result)
        bits = f"u{wanted.itemsize}"
        wrong = int((actual.view(bits) != wanted.view(bits)).sum())
        return Verdict(wanted.size, wrong, wrong, 0, 0, 0)

    return accuracy


@standard_floats
def _quantized(
    x: Array, scales: Array, zero_points: Array | None, dtype: str, axis: int, div_mode: bool
) -> NDArray[Any]:
    """The formula's two steps are float32 by definition."""
    lines = np.moveaxis(plain(x).astype(np.float32), axis, -1)
    steps, zeros = (plain(0 if p is None else p).astype(np.float32) for p in (scales, zero_points))
    q = (lines / steps if div_mode else lines * steps) + zeros
    return np.moveaxis(to_type(q.astype(np.float64), dtype), -1, axis)


def _quantize_call(
    shape: Shape, x_type: str, dtype: str, axis: int, zeros: str | None
) -> Arguments:
    return {
        "x": normal(shape, x_type),
        "scales": uniform(shape[axis], 0.01, 0.05),
        "zero_points": uniform(shape[axis], 0, 9, zeros) if zeros else None,
        **{"dtype": dtype, "axis": axis, "div_mode": dtype != INT32},
    }


def _quantize_samples() -> Samples:
    yield "int8", _quantize_call((3, 67, 531), BFLOAT16, INT8, -1, BFLOAT16)
    yield "uint8", _quantize_call((3, 531, 19), FLOAT16, UINT8, 1, UINT8)
    yield "int32", _quantize_call((3, 20_001), FLOAT32, INT32, 1, INT8)


def _small_quantizes(n: int) -> Samples:
    yield "uint8", _quantize_call((n, n + 2, n + 1), FLOAT32, UINT8, 1, UINT8)
    yield "int32", _quantize_call((n, n + 2), BFLOAT16, INT32, -1, INT8)
    yield "e4m3fn", _quantize_call((n + 1,), FLOAT16, E4M3FN, 0, None)


def _quantize_refusals() -> Iterator[Refusal]:
    call = _quantize_call((2, 8), FLOAT32, INT8, 1, None)
    yield Refusal(call | {"axis": 0}, ["scales has shape (8,)", "(2,)"])
    yield Refusal(call | {"axis": 2}, ["axis is 2"])
    yield Refusal(call | {"zero_points": np.zeros(8, np.int64)}, ["zero_points is int64"])
    yield Refusal(call | {"scales": 0 * normal(8)}, ["scales holds a 0"], reads_values=True)


@standard_floats
def _encoded(x: Array) -> NDArray[Any]:
    """The references' rounding saturates, where `encode` overflows to infinity."""
    values = values_of(x)
    codes = np.where(
        np.abs(values) >= 40960, np.where(values < 0, 0xEF, 0x6F), to_type(values, HIFLOAT8)
    )
    return codes.astype(np.uint8)


def _decoded(codes: Array) -> NDArray[Any]:
    return from_type(plain(codes), HIFLOAT8).astype(np.float32)


RECORDS = [
    Record(
        quantize,
        Quantize,
        reference=_quantized,
        accuracy=_exactly(_quantized),
        samples=_quantize_samples,
        small_samples=_small_quantizes,
        refusals=_quantize_refusals,
        formula=None,
    ),
    Record(
        encode,
        Encode,
        reference=_encoded,
        accuracy=_exactly(_encoded),
        samples=lambda: [("float32", {"x": normal((301, 203))})],
        small_samples=lambda n: [(t, {"x": normal((n, n + 2), t)}) for t in (FLOAT32, FLOAT64)],
        refusals=lambda: [Refusal({"x": np.zeros(2, np.int32)}, ["x is int32"])],
        formula=None,
    ),
    Record(
        decode,
        Decode,
        reference=_decoded,
        accuracy=_exactly(_decoded),
        samples=lambda: [("uint8", {"codes": uniform((301, 203), 0, 256, UINT8)})],
        small_samples=lambda n: [("uint8", {"codes": uniform((n, n + 2), 0, 256, UINT8)})],
        refusals=lambda: [Refusal({"codes": np.zeros(2, np.int8)}, ["codes is int8", "uint8"])],
        formula=None,
    ),
]
