"""The records of HiFloat8's encode and decode, which no command offers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill.catalog.arrays import normal, uniform
from foothill.core.dtypes import FLOAT32, FLOAT64, HIFLOAT8, UINT8
from foothill.core.float_mode import standard_floats
from foothill.core.tensor import Array
from foothill.ops.hifloat8 import Decode, Encode, decode, encode
from foothill.reference.pieces import plain
from foothill.reference.rounding import from_type, to_type, values_of
from kernel_records.record import KernelRecord, Refusal, exactly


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
    KernelRecord(
        encode,
        Encode,
        reference=_encoded,
        accuracy=exactly(_encoded),
        samples=lambda: [("float32", {"x": normal((301, 203))})],
        small_samples=lambda n: [(t, {"x": normal((n, n + 2), t)}) for t in (FLOAT32, FLOAT64)],
        refusals=lambda: [Refusal({"x": np.zeros(2, np.int32)}, ["x is int32"])],
        formula=None,
    ),
    KernelRecord(
        decode,
        Decode,
        reference=_decoded,
        accuracy=exactly(_decoded),
        samples=lambda: [("uint8", {"codes": uniform((301, 203), 0, 256, UINT8)})],
        small_samples=lambda n: [("uint8", {"codes": uniform((n, n + 2), 0, 256, UINT8)})],
        refusals=lambda: [Refusal({"codes": np.zeros(2, np.int8)}, ["codes is int8", "uint8"])],
        formula=None,
    ),
]
