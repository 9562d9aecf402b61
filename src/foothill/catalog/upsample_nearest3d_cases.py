"""The cases of both directions of upsampling."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill.catalog.recipe import (
    NON_FINITE,
    ONE_ROUNDING,
    Draws,
    Recipe,
    named,
    ties,
    typed,
    with_special_values,
    without_a_page,
)
from foothill.core import dtypes
from foothill.core.dtypes import FLOAT64, FLOATS
from foothill.core.tensor import Shape
from foothill.ops.upsample_nearest3d import CHANNELS_LAST, LAYOUTS

_FLOAT32_BOUNDS = "the bounds of each sum are computed in float32"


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


def _upsampling(draws: Draws, dtype: str, layout: str, forward: bool) -> Iterator[Recipe]:
    def call(source: NDArray[Any], size: Shape, scales: Any = None) -> dict[str, Any]:
        names = ("x", "output_size") if forward else ("grad_out", "input_size")
        source = source if layout == "NCDHW" else source.transpose(CHANNELS_LAST)
        return {names[0]: source, names[1]: list(size), "scales": scales, "layout": layout}

    for name, (large, small, scales, readings) in _RESIZINGS.items():
        start, end = (small, large) if forward else (large, small)
        source = draws.uniform((2, 16 if name == "double" else 3, *start), -1, 1, dtype)
        yield Recipe(name, call(source, end, scales), readings)
    start, end = ((1, 2, 3), (2, 4, 6))[:: 1 if forward else -1]
    channels = draws.branch(dtype + layout).uniform((1, 67, *start), -1, 1, dtype)
    yield Recipe("channel-tails", call(channels, end))
    special = with_special_values(draws.uniform((1, 3, 2, 4, 18), -1, 1, dtype))
    yield Recipe(
        "special-values", call(special, (4, 8, 36) if forward else (1, 2, 9)), (NON_FINITE,)
    )
    if not forward:
        pairs = ties(32, dtype).reshape(1, 1, 1, 1, -1)
        yield Recipe("ties", call(pairs, (1, 1, 32)), (ONE_ROUNDING,), is_exact=True)
        huge = typed(np.repeat([1, -1, 0.25], 2) * float(dtypes.float_limits(dtype).max), dtype)
        overflow = call(huge.reshape(1, 1, 1, 1, -1), (1, 1, 3))
        yield Recipe("overflow", overflow, (ONE_ROUNDING,), is_exact=True)


def cases(draws: Draws, forward: bool) -> Iterator[Recipe]:
    for dtype in (*FLOATS, FLOAT64):
        for layout in LAYOUTS:
            recipes = named(f"{dtype}-{layout.lower()}", _upsampling(draws, dtype, layout, forward))
            yield from without_a_page(recipes) if forward else recipes
