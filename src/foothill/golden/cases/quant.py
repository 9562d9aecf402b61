"""AddRmsNormQuant's cases."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from foothill import dtypes
from foothill.dtypes import FLOAT16, FLOAT64, INT8
from foothill.golden.cases.recipe import NON_FINITE, Data, Recipe, typed
from foothill.products import Product, TypeRow
from foothill.reference.rounding import Float64, from_type
from foothill.tensor import Shape

_ROUND = "the page's round is the conversion to the 8-bit float, with no integer in between"
_TIES = "ties round to even, and for HiFloat8 away from zero"
_SATURATION = "values beyond the output type saturate at its largest finite value"
_FUSED = "y comes from the sum before that is rounded to x1's type"
_SQUARES = "a row whose squares leave float32's range still normalises correctly"


def _held_values(dtype: str) -> Float64:
    values = from_type(np.arange(256, dtype=np.uint8).view(dtypes.STORAGE[dtype]), dtype)
    return np.unique(values[np.isfinite(values)])


def _for_row(row: TypeRow, multiplies: bool, data: Data) -> Iterator[Recipe]:
    def call(
        shape: Shape, normalised: int = 1, outputs: str = "1", **changes: Any
    ) -> dict[str, Any]:
        """Sums are exact in every type, and no code saturates."""
        width = shape[-normalised:]
        x1, x2 = typed(np.rint(data.uniform((2, *shape), -64, 64, FLOAT64)) / 32, row.x)
        arguments = {"x1": x1, "x2": x2, "gamma": data.uniform(width, 0.5, 1.5, row.x)}
        for index in outputs:
            arguments[f"scales{index}"] = data.uniform(width, 0.045, 0.07, row.scales)
            arguments[f"zero_points{index}"] = data.uniform(width, -8, 8, row.zero_points)
        return {**arguments, "epsilon": 1e-6, "div_mode": True, "dtype": row.y, **changes}

    def converting(values: Float64) -> dict[str, Any]:
        """Rows of ones normalise to ones, so q is gamma."""
        ones = np.ones((2, values.size))
        arrays: dict[str, Any] = {
            "x1": typed(ones, row.x),
            "x2": typed(0 * ones, row.x),
            "gamma": typed(values, row.x),
        }
        return call(
            ones.shape, **arrays, scales1=typed(ones[0], row.scales), zero_points1=None, epsilon=0.0
        )

    yield Recipe("aligned", call((8, 256)))
    yield Recipe("tails", call((33, 135)))
    yield Recipe("wide", call((2, 8199), zero_points1=None))
    yield Recipe("two-outputs", call((2, 3, 72), outputs="12"))
    yield Recipe("two-axes", call((3, 4, 40), 2))
    yield Recipe("large-epsilon", call((3, 64), epsilon=0.5))
    yield Recipe("empty", call((0, 64)))
    if multiplies:
        scales = data.uniform((72,), 14, 22, row.scales)
        yield Recipe("multiply", call((5, 72), scales1=scales, div_mode=False))

    x1, x2 = data.uniform((2, 5, 72), -2, 2, row.x)
    yield Recipe("rounded-sum", call((5, 72), x1=x1, x2=x2), (_FUSED,))
    large = call((3, 2048))
    size, readings = (128, ()) if row.x == FLOAT16 else (2.0**80, (_SQUARES,))
    for name in ("x1", "x2"):
        large[name] = typed(large[name].astype(np.float64) * size, row.x)
    yield Recipe("large-squares", large, readings)

    held = _held_values(row.y)
    yield Recipe("ties", converting((held[:-1] + held[1:]) / 2), (_TIES,), is_exact=True)
    beyond = np.outer(held[[0, -1]], np.geomspace(1, 60000 / held[-1], 32)).ravel()
    yield Recipe("saturation", converting(beyond), (_SATURATION,), is_exact=True)
    special = call((6, 72))
    special["x1"][[1, 2, 3], [0, 35, 71]] = np.inf, np.nan, -np.inf
    special["x1"][4] = -special["x2"][4]
    special["gamma"][[7, 8]] = np.inf, 0
    yield Recipe("special-values", special, (NON_FINITE, _SATURATION))


def recipes(product: Product, data: Data) -> Iterator[Recipe]:
    for row in product.type_rows:
        types = "-".join(name.removeprefix("float8_") for name in row)
        for recipe in _for_row(row, product.multiplies, data):
            readings = recipe.readings + (_ROUND,) * (row.y != INT8)
            yield recipe._replace(name=f"{types}-{recipe.name}", readings=readings)
