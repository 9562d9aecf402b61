"""The cases of upsampling, the segment sum and the norms."""

from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from foothill.core import dtypes
from foothill.core.dtypes import FLOAT32, FLOAT64, FLOATS
from foothill.core.tensor import Shape
from foothill.golden.cases.recipe import NON_FINITE, Data, Recipe, typed
from foothill.golden.tolerance import EXACT
from foothill.ops.upsample_nearest3d import CHANNELS_LAST, LAYOUTS
from foothill.reference import exp_segsum
from foothill.reference.rounding import nearest, ulp

_ONE_ROUNDING = "sums are rounded once, to even, and overflow to infinity"
_FLOAT32_BOUNDS = "the bounds of each sum are computed in float32"
_ONE_ULP = "the result is within 1 ulp, which a plain float32 sum is not"
_NO_PAGE = "this operator has no page; it follows foothill's manual"


def _with_special_values(array: NDArray[Any]) -> NDArray[Any]:
    places = np.linspace(0, array.size - 1, 7).astype(int)[1:-1]
    array.reshape(-1)[places] = np.inf, np.nan, -0.0, -np.inf, np.inf
    return array


def _limits(dtype: str) -> Any:
    return ml_dtypes.finfo(dtypes.STORAGE[dtype])


def _ties(count: int, dtype: str) -> NDArray[Any]:
    """Pairs whose sums lie halfway between two values of the type."""
    step = float(_limits(dtype).eps)
    return typed([[1 + index * step, step / 2] for index in range(count)], dtype)


# The large sizes, the small ones, the scales and any reading. Where float32 gives the bounds that
# exact arithmetic gives, the page's formula settles them.
_RESIZINGS: dict[str, tuple[Shape, Shape, Any, tuple[str, ...]]] = {
    "double": ((4, 8, 32), (2, 4, 16), None, ()),
    "tails": ((3, 6, 70), (1, 3, 35), None, ()),
    "fractional": ((5, 7, 85), (2, 4, 32), None, ()),
    "given-scales": ((4, 4, 4), (2, 2, 2), [2.3] * 3, ()),
    "shrinking": ((1, 6, 24), (2, 16, 16), None, ()),
    "float32-bounds": ((1, 4, 82), (1, 28, 2), None, (_FLOAT32_BOUNDS,)),
}


def _upsampling(data: Data, dtype: str, layout: str, forward: bool) -> Iterator[Recipe]:
    def call(source: NDArray[Any], size: Shape, scales: Any = None) -> dict[str, Any]:
        names = ("x", "output_size") if forward else ("grad_out", "input_size")
        source = source if layout == "NCDHW" else source.transpose(CHANNELS_LAST)
        return {names[0]: source, names[1]: list(size), "scales": scales, "layout": layout}

    for name, (large, small, scales, readings) in _RESIZINGS.items():
        start, end = (small, large) if forward else (large, small)
        source = data.uniform((2, 16 if name == "double" else 3, *start), -1, 1, dtype)
        yield Recipe(name, call(source, end, scales), readings)
    start, end = ((1, 2, 3), (2, 4, 6))[:: 1 if forward else -1]
    channels = data.branch(dtype + layout).uniform((1, 67, *start), -1, 1, dtype)
    yield Recipe("channel-tails", call(channels, end))
    special = _with_special_values(data.uniform((1, 3, 2, 4, 18), -1, 1, dtype))
    yield Recipe(
        "special-values", call(special, (4, 8, 36) if forward else (1, 2, 9)), (NON_FINITE,)
    )
    if not forward:
        pairs = _ties(32, dtype).reshape(1, 1, 1, 1, -1)
        yield Recipe("ties", call(pairs, (1, 1, 32)), (_ONE_ROUNDING,), tolerance=EXACT)
        huge = typed(np.repeat([1, -1, 0.25], 2) * float(_limits(dtype).max), dtype)
        overflow = call(huge.reshape(1, 1, 1, 1, -1), (1, 1, 3))
        yield Recipe("overflow", overflow, (_ONE_ROUNDING,), tolerance=EXACT)


def _without_a_page(recipes: Iterator[Recipe]) -> Iterator[Recipe]:
    return (recipe._replace(readings=(_NO_PAGE,)) for recipe in recipes)


def _named(prefix: str, recipes: Iterator[Recipe]) -> Iterator[Recipe]:
    return (recipe._replace(name=f"{prefix}-{recipe.name}") for recipe in recipes)


def upsample(data: Data, forward: bool) -> Iterator[Recipe]:
    for dtype in (*FLOATS, FLOAT64):
        for layout in LAYOUTS:
            recipes = _named(f"{dtype}-{layout.lower()}", _upsampling(data, dtype, layout, forward))
            yield from _without_a_page(recipes) if forward else recipes


_SEGMENTS = {
    "aligned": (1, 2, 64),
    "tails": (2, 1, 3, 83),
    "short": (2, 3, 7),
    "single": (1, 2, 1),
    "long": (1, 1, 257),
    "empty": (0, 2, 16),
}


def _segsum_backwards(data: Data, dtype: str) -> Iterator[Recipe]:
    def call(shape: Shape) -> dict[str, Any]:
        decay = exp_segsum(data.uniform(shape, -0.2, 0, dtype))
        return {"grad_output": data.uniform(decay.shape, -1, 1, dtype), "output": decay}

    def against_ones(grad: NDArray[Any]) -> dict[str, Any]:
        return {"grad_output": grad, "output": np.ones_like(grad)}

    for name, shape in _SEGMENTS.items():
        yield Recipe(name, call(shape))
    yield Recipe("ones", against_ones(typed(np.ones((1, 1, 19, 19)), dtype)), tolerance=EXACT)
    for name, value, readings in [
        ("upper-triangle", 99, ()),
        ("upper-nans", np.nan, (NON_FINITE,)),
    ]:
        arguments = call((1, 2, 37))
        for array in arguments.values():
            array[..., ~np.tri(37, k=-1, dtype=bool)] = value
        yield Recipe(name, arguments, readings)
    special = call((1, 3, 37))
    special["grad_output"][0, [0, 1, 2], [9, 20, 36], [4, 19, 30]] = np.inf, np.nan, -np.inf
    yield Recipe("special-values", special, (NON_FINITE,))
    huge = typed(np.outer([1, -1, 0.25], [1, 1]) * float(_limits(dtype).max), dtype)
    for name, pairs in [("ties", _ties(16, dtype)), ("overflow", huge)]:
        grad = np.zeros((1, len(pairs), 3, 3), pairs.dtype)
        grad[0, :, 2, :2] = pairs
        yield Recipe(name, against_ones(grad), (_ONE_ROUNDING,), tolerance=EXACT)


def _clear_of_ties(x: NDArray[Any], dtype: str) -> NDArray[Any]:
    """The values whose exp any fair kernel rounds in the same direction."""
    exact = np.exp(x.astype(np.float64))
    chosen: NDArray[Any] = x[np.abs(exact - nearest(exact, dtype)) < 0.4 * ulp(exact, dtype)]
    return chosen


def _segsums(data: Data, dtype: str) -> Iterator[Recipe]:
    for name, shape in _SEGMENTS.items():
        yield Recipe(name, {"x": data.uniform(shape, -0.2, 0, dtype)})
    yield Recipe("underflow", {"x": data.uniform((1, 2, 37), -9, 0, dtype)})
    yield Recipe("overflow", {"x": data.uniform((1, 2, 37), 0, 9, dtype)})
    yield Recipe(
        "special-values", {"x": _with_special_values(data.uniform((1, 5, 37), -1, 0, dtype))}
    )
    if dtype != FLOAT32:  # whose clause allows a step either way
        terms = _clear_of_ties(data.branch(dtype).uniform((128,), -3, 0, dtype), dtype)
        yield Recipe("rounding", {"x": terms[:64].reshape(1, 32, 2)}, tolerance=EXACT)


def segsum(data: Data, forward: bool) -> Iterator[Recipe]:
    for dtype in FLOATS:
        recipes = (
            _without_a_page(_segsums(data, dtype)) if forward else _segsum_backwards(data, dtype)
        )
        yield from _named(dtype, recipes)


def normf(data: Data) -> Iterator[Recipe]:
    def whole(values: Any) -> dict[str, Any]:
        return {"a": typed(values, FLOAT32), "n": len(values)}

    for name, length in {"single": 1, "aligned": 256, "tails": 1031, "long": 100_003}.items():
        yield Recipe(
            name, whole(data.uniform((length,), -1, 1, FLOAT32)), (_ONE_ULP,) * (length > 1)
        )
    yield Recipe("prefix", {**whole([3, -4, np.nan]), "n": 2})
    yield Recipe("no-length", {**whole([-3, 4]), "n": 0})
    lengths = np.arange(1, 131, dtype=np.int32)
    yield Recipe(
        "many-lengths", {"a": data.uniform((130,), -1, 1, FLOAT32), "n": lengths}, (_ONE_ULP,)
    )
    yield Recipe("large-squares", whole([3e30, -4e30, 1]))
    yield Recipe("small-squares", whole([3e-30, -4e-30]), ("squares that underflow still count",))
    yield Recipe("overflow", whole([3e38, -3e38]))
    yield Recipe("nan", whole([1, np.nan, 2]))
    yield Recipe("infinity-beside-nan", whole([1, np.nan, -np.inf]))

    # Float32 adds these squares exactly in any order, so the page alone settles the result.
    sizes, signs = data.branch("integers").uniform((2, 1031), 0, 1, FLOAT64)
    integers = whole(np.floor(4 + 5 * sizes) * np.where(signs < 0.5, -1, 1))
    yield Recipe("integers", integers)
    yield Recipe("integers-many-lengths", {**integers, "n": 7 * lengths.reshape(5, 26)})


def norm(data: Data) -> Iterator[Recipe]:
    def recipes() -> Iterator[Recipe]:
        for name, shape, axis in [
            ("rows", (5, 1031), -1),
            ("columns", (67, 9), 0),
            ("empty", (3, 0), -1),
        ]:
            yield Recipe(name, {"a": data.uniform(shape, -1, 1, FLOAT32), "axis": axis})
        yield Recipe("large-squares", {"a": data.uniform((3, 17), -1e30, 1e30, FLOAT32)})
        yield Recipe(
            "special-values", {"a": _with_special_values(data.uniform((6, 17), -1, 1, FLOAT32))}
        )
        yield Recipe("middle-axis", {"a": data.uniform((3, 21, 5), -1, 1, FLOAT32), "axis": 1})
        yield Recipe("overflow", {"a": typed([[3e38, -3e38], [3e38, 0]], FLOAT32)})

    return _without_a_page(recipes())
