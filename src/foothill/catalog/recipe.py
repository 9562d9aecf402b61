"""What the cases of `foothill cases` are made from."""

import math
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foothill.core import dtypes
from foothill.core.tensor import Shape
from foothill.reference.rounding import Float64, to_type, values_of_codes

NON_FINITE = "the page does not say what an infinity or a NaN does"
ONE_ROUNDING = "sums are rounded once, to even, and overflow to infinity"
NO_PAGE = "this operator has no page; it follows foothill's manual"

# Values up to this size have a mean square near 1e-6, so that an epsilon of 1e-6 counts.
SMALL = 2.0**-9

# The mean of this many ones is exact, even if a kernel multiplies by the width's reciprocal.
EXACT_WIDTH = 256


class Recipe(NamedTuple):
    name: str
    arguments: dict[str, Any]
    # Where the expected values rest on foothill's reading of the page, and not on its words.
    readings: tuple[str, ...] = ()
    # If set, its arithmetic is exact, so even a tie has only one right result.
    is_exact: bool = False


class Draws:
    """Random values. They come from the generator's bits, which NumPy keeps between versions."""

    def __init__(self, *seeds: int) -> None:
        self._seeds, self._bits = seeds, np.random.PCG64(seeds)

    def branch(self, name: str) -> "Draws":
        """An independent generator, so that adding a case leaves the other cases' values alone."""
        return Draws(*self._seeds, zlib.crc32(name.encode()))

    def uniform(self, shape: Shape, low: Any, high: Any, dtype: str) -> NDArray[Any]:
        shares = (self._bits.random_raw(shape) >> np.uint64(11)) * 2.0**-53
        return typed(low + (high - low) * shares, dtype)


def typed(values: Any, dtype: str) -> NDArray[Any]:
    """Some versions of ml_dtypes round float64 twice, so the references' rounding is used."""
    wide = np.asarray(values, np.float64)
    return wide.astype(dtype) if dtype in dtypes.INTEGERS else to_type(wide, dtype)


def with_special_values(array: NDArray[Any]) -> NDArray[Any]:
    places = np.linspace(0, array.size - 1, 7).astype(int)[1:-1]
    array.reshape(-1)[places] = np.inf, np.nan, -0.0, -np.inf, np.inf
    return array


def ties(count: int, dtype: str) -> NDArray[Any]:
    """Pairs whose sums lie halfway between two values of the type."""
    step = float(dtypes.float_limits(dtype).eps)
    return typed([[1 + index * step, step / 2] for index in range(count)], dtype)


def tie_factors(shape: Shape, dtype: str) -> NDArray[Any]:
    """Values that, times 1.5, lie halfway between two values of the type."""
    odd = 2 * (np.arange(math.prod(shape)).reshape(shape) % 16) + 1
    return typed(1 + odd * float(dtypes.float_limits(dtype).eps), dtype)


def held_values(dtype: str) -> Float64:
    """The finite values of an 8-bit type, in order."""
    values = values_of_codes(dtype)
    return np.unique(values[np.isfinite(values)])


def ties_of_codes(dtype: str) -> Float64:
    held = held_values(dtype)
    return (held[:-1] + held[1:]) / 2


def without_a_page(recipes: Iterator[Recipe]) -> Iterator[Recipe]:
    return (recipe._replace(readings=(NO_PAGE,)) for recipe in recipes)


def in_each_float(
    cases: Callable[[Draws, str], Iterator[Recipe]],
) -> Callable[[Draws], Iterator[Recipe]]:
    """The suite of an operator that has no page, from its cases for one input type."""
    return lambda draws: without_a_page(
        recipe for dtype in dtypes.FLOATS for recipe in named(dtype, cases(draws, dtype))
    )


def named(prefix: str, recipes: Iterator[Recipe]) -> Iterator[Recipe]:
    return (recipe._replace(name=f"{prefix}-{recipe.name}") for recipe in recipes)
