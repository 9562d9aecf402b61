"""Random arrays for samples and workloads."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foothill.core import dtypes
from foothill.core.tensor import Shape


def normal(shape: Shape | int, dtype: str = dtypes.FLOAT32, seed: int = 0) -> NDArray[Any]:
    values = np.random.default_rng(seed).standard_normal(shape, np.float32)
    return np.asarray(values).astype(dtypes.storage(dtype), copy=False)


def uniform(
    shape: Shape | int, low: float, high: float, dtype: str = dtypes.FLOAT32, seed: int = 0
) -> NDArray[Any]:
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtypes.storage(dtype))


class Lazy(NamedTuple):
    """A large array, which is made only when its workload runs."""

    shape: Shape
    dtype: str
    make: Callable[[], NDArray[Any]]

    @classmethod
    def normal(cls, shape: Shape, dtype: str = dtypes.FLOAT32, seed: int = 0) -> "Lazy":
        return cls(shape, dtype, lambda: normal(shape, dtype, seed))

    @classmethod
    def uniform(cls, shape: Shape, low: float, high: float, dtype: str = dtypes.FLOAT32) -> "Lazy":
        return cls(shape, dtype, lambda: uniform(shape, low, high, dtype))
