"""AddRmsNormQuant's cases."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from foothill import reference
from foothill.catalog.recipe import (
    EXACT_WIDTH,
    NON_FINITE,
    SMALL,
    Draws,
    Recipe,
    held_values,
    ties_of_codes,
    typed,
)
from foothill.catalog.tolerance import Range
from foothill.core import products
from foothill.core.dtypes import FLOAT16, FLOAT32, FLOAT64, INT8
from foothill.core.tensor import Shape
from foothill.ops.add_rms_norm_quant import SUPPORT, TypeRow
from foothill.reference.rounding import Float64, nearest

_ROUND = "the page's round is the conversion to the 8-bit float, with no integer in between"
_TIES = "ties round to even, and for HiFloat8 away from zero"
_SATURATION = "values beyond the output type saturate at its largest finite value"
_SUM = {
    "fused": "y comes from the sum before that is rounded to x1's type",
    "stepwise": "y comes from the sum after that is rounded to x1's type",
}
_SQUARES = "a row whose squares leave float32's range still normalises correctly"


def for_either_round(case: str, allowed: Range) -> Range:
    """In the cases of this name, a kernel may round to an integer on its way to an 8-bit float."""
    if "either-round" not in case:
        return allowed
    place, low, high = allowed
    return Range(place, np.minimum(low, np.rint(low)), np.maximum(high, np.rint(high)))


@dataclass(frozen=True)
class _Calls:
    """Makes the arguments of calls in one row of types."""

    row: TypeRow
    draws: Draws

    def random(
        self, shape: Shape, normalised: int = 1, outputs: str = "1", **changes: Any
    ) -> dict[str, Any]:
        """Sums are exact in every type, and no code saturates."""
        row, draws, width = self.row, self.draws, shape[-normalised:]
        x1, x2 = typed(np.rint(draws.uniform((2, *shape), -64, 64, FLOAT64)) / 32, row.x)
        arguments = {"x1": x1, "x2": x2, "gamma": draws.uniform(width, 0.5, 1.5, row.x)}
        for index in outputs:
            arguments[f"scales{index}"] = draws.uniform(width, 0.045, 0.07, row.scales)
            arguments[f"zero_points{index}"] = draws.uniform(width, -8, 8, row.zero_points)
        return {**arguments, "epsilon": 1e-6, "div_mode": True, "dtype": row.y, **changes}

    def multiplying(self) -> dict[str, Any]:
        scales = self.draws.uniform((72,), 14, 22, self.row.scales)
        return self.random((5, 72), scales1=scales, div_mode=False)

    def small(self) -> dict[str, Any]:
        """Each addend is a multiple of float16's smallest normal value."""
        call = replace(self, draws=self.draws.branch(f"small {' '.join(self.row)}")).random((5, 72))
        for name in ("x1", "x2"):
            call[name] = typed(np.rint(call[name].astype(np.float64) * 16) * SMALL / 32, self.row.x)
        return call

    def converting(self, values: Float64, width: int = 0) -> dict[str, Any]:
        """Rows of ones normalise to ones, so q is gamma. The values repeat to fill any `width`."""
        gamma = np.resize(values, width or values.size)
        ones = np.ones((2, gamma.size))
        arrays = {"x1": ones, "x2": 0 * ones, "gamma": gamma}
        changes: dict[str, Any] = {
            name: typed(values, self.row.x) for name, values in arrays.items()
        }
        scales = typed(ones[0], self.row.scales)
        return self.random(
            (2, values.size), **changes, scales1=scales, zero_points1=None, epsilon=0.0
        )


def _to_the_last_bit(calls: _Calls, multiplies: bool, rounding: str) -> Iterator[Recipe]:
    row, call = calls.row, calls.random
    yield Recipe("aligned", call((8, 256)))
    yield Recipe("tails", call((33, 135)))
    yield Recipe("wide", call((2, 8199), zero_points1=None))
    yield Recipe("two-outputs", call((2, 3, 72), outputs="12"))
    yield Recipe("two-axes", call((3, 4, 40), 2))
    yield Recipe("large-epsilon", call((3, 64), epsilon=0.5))
    yield Recipe("small-epsilon", calls.small())
    yield Recipe("empty", call((0, 64)))
    if multiplies:
        yield Recipe("multiply", calls.multiplying())

    x1, x2 = calls.draws.uniform((2, 5, 72), -2, 2, row.x)
    yield Recipe("rounded-sum", call((5, 72), x1=x1, x2=x2), (_SUM[rounding],))
    large = call((3, 2048))
    size, readings = (128, ()) if row.x == FLOAT16 else (2.0**80, (_SQUARES,))
    for name in ("x1", "x2"):
        large[name] = typed(large[name].astype(np.float64) * size, row.x)
    yield Recipe("large-squares", large, readings)

    held = held_values(row.y)
    ties = calls.converting(ties_of_codes(row.y), EXACT_WIDTH)
    yield Recipe("ties", ties, (_TIES,), is_exact=True)
    beyond = np.outer(held[[0, -1]], np.geomspace(1, 60000 / held[-1], 32)).ravel()
    yield Recipe("saturation", calls.converting(beyond), (_SATURATION,), is_exact=True)
    special = call((6, 72))
    special["x1"][[1, 2, 3], [0, 35, 71]] = np.inf, np.nan, -np.inf
    special["x1"][4] = -special["x2"][4]
    special["gamma"][[7, 8]] = np.inf, 0
    yield Recipe("special-values", special, (NON_FINITE, _SATURATION))


def _for_either_reading(calls: _Calls, multiplies: bool) -> Iterator[Recipe]:
    """Cases of an 8-bit float that hold whether or not the page's round gives an integer first."""
    mixed = calls.random((3, 11, 5, 27), 2, outputs="12", epsilon=4.0)
    yield Recipe("either-round", mixed)
    yield Recipe("either-round-small-epsilon", calls.small())
    if multiplies:
        yield Recipe("either-round-multiply", calls.multiplying())
    # An 8-bit float is coarse, so a mean that leaves out an element must lose most of its size.
    ends = calls.random((2, 40))
    ends["x1"][[0, 1], [0, -1]] = 32
    ends["scales1"] = calls.draws.uniform((40,), 0.1, 0.12, calls.row.scales)
    yield Recipe("either-round-large-ends", ends)
    held = held_values(calls.row.y)
    integers = held[np.isin(np.abs(held), range(1, 17))]
    values = np.outer([1 - 2**-6, 1 + 2**-6], integers).ravel()
    yield Recipe("near-integers", calls.converting(values), is_exact=True)


def _clear_of_ties(arguments: dict[str, Any], dtype: str) -> dict[str, Any]:
    """Changes each row until no normalised value lies close to a tie of the input type.

    A row holds few distinct values, so with stepwise rounding a last bit of its mean could flip
    many equal ones at once, and a right kernel would differ too often.
    """
    x1, x2, width = arguments["x1"], arguments["x2"].copy(), arguments["gamma"].size
    ones, rows = np.ones_like(arguments["gamma"]), x2.reshape(-1, width)
    for column in range(width if dtype != FLOAT32 else 0):
        total = typed(x1.astype(np.float64) + x2.astype(np.float64), dtype)
        with products.product(None):
            normalised, *_ = reference.add_rms_norm_quant(
                total, np.zeros_like(total), ones, 1, epsilon=arguments["epsilon"], rounded=False
            )
        low, high = (nearest(np.abs(normalised) * (1 + side * 2**-21), dtype) for side in (-1, 1))
        if not (is_close := (low < high).reshape(-1, width).any(1)).any():
            break
        rows[is_close, column] = -rows[is_close, column]
    return {**arguments, "x2": x2}


def cases(draws: Draws, rounding: str = "fused") -> Iterator[Recipe]:
    support = SUPPORT[(products.current() or products.ANY).name]
    for row in support.type_rows:
        calls, types = _Calls(row, draws), "-".join(name.removeprefix("float8_") for name in row)
        found = list(_to_the_last_bit(calls, support.multiplies, rounding))
        if row.y != INT8:
            found = [recipe._replace(readings=(*recipe.readings, _ROUND)) for recipe in found]
            found += _for_either_reading(
                replace(calls, draws=draws.branch(types)), support.multiplies
            )
        for name, arguments, readings, is_exact in found:
            if rounding == "stepwise":
                arguments = {**_clear_of_ties(arguments, row.x), "rounding": rounding}
            yield Recipe(f"{types}-{name}", arguments, readings, is_exact)
