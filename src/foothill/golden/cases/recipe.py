"""What a case is made from."""

import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foothill.core import dtypes
from foothill.core.tensor import Shape
from foothill.golden.tolerance import Tolerance
from foothill.reference.rounding import to_type

NON_FINITE = "the page does not say what an infinity or a NaN does"


class Recipe(NamedTuple):
    name: str
    arguments: dict[str, Any]
    # Where the expected values rest on foothill's reading of the page, and not on its words.
    readings: tuple[str, ...] = ()
    # In place of the operator's own, for each output that it does not hold to be exact.
    tolerance: Tolerance | None = None


class Data:
    """Random values. They come from the generator's bits, which NumPy keeps between versions."""

    def __init__(self, *seeds: int) -> None:
        self._seeds, self._bits = seeds, np.random.PCG64(seeds)

    def branch(self, name: str) -> "Data":
        """Values of their own for a newer case, so that a seed's older cases keep theirs."""
        return Data(*self._seeds, zlib.crc32(name.encode()))

    def uniform(self, shape: Shape, low: float, high: float, dtype: str) -> NDArray[Any]:
        shares = (self._bits.random_raw(shape) >> np.uint64(11)) * 2.0**-53
        return typed(low + (high - low) * shares, dtype)


def typed(values: Any, dtype: str) -> NDArray[Any]:
    """Some versions of ml_dtypes round float64 twice, so the references' rounding is used."""
    wide = np.asarray(values, np.float64)
    return wide.astype(dtype) if dtype in dtypes.INTEGERS else to_type(wide, dtype)
