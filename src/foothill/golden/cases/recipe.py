"""What a case is made from."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foothill import dtypes
from foothill.tensor import Shape

NON_FINITE = "the page does not say what an infinity or a NaN does"


class Recipe(NamedTuple):
    name: str
    arguments: dict[str, Any]
    # Where the expected values rest on foothill's reading of the page, and not on its words.
    readings: tuple[str, ...] = ()
    is_exact: bool = False  # no arithmetic rounds before the last step


class Data:
    """Random values. They come from the generator's bits, which NumPy keeps between versions."""

    def __init__(self, seed: int) -> None:
        self._bits = np.random.PCG64(seed)

    def uniform(self, shape: Shape, low: float, high: float, dtype: str) -> NDArray[Any]:
        shares = (self._bits.random_raw(shape) >> np.uint64(11)) * 2.0**-53
        return typed(low + (high - low) * shares, dtype)


@np.errstate(all="ignore")
def typed(values: Any, dtype: str) -> NDArray[Any]:
    return np.asarray(values, np.float64).astype(dtypes.STORAGE[dtype])
