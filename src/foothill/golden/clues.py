"""What the wrong values of a result have in common."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill.core import dtypes
from foothill.core.tensor import Shape
from foothill.golden import steps
from foothill.reference.rounding import from_type

_SAMPLE = 2**12

# Up to this many axes, every order of them is tried.
_MOST_PERMUTED_AXES = 5


def _other_orders(rank: int) -> Iterator[Shape]:
    axes = tuple(range(rank))
    if rank > 1:
        yield (*axes[:-2], rank - 1, rank - 2)
        yield axes[::-1]
    if rank <= _MOST_PERMUTED_AXES:
        yield from itertools.islice(itertools.permutations(axes), 1, None)


def _misplacements(places: NDArray[Any], shape: Shape) -> Iterator[tuple[NDArray[Any], str]]:
    """For each mistake of indexing, where the values at `places` would have come from."""
    offsets = {"next element": 1, "element before": -1}
    if len(shape) > 1:
        offsets = {"next row": shape[-1], "row before": -shape[-1], **offsets}
    for where, offset in offsets.items():
        words = f"they hold the values expected in the {where}: an index is off by one"
        yield places + offset, words
    for order in _other_orders(len(shape)):
        index = np.unravel_index(places, [shape[axis] for axis in order])
        sources = np.ravel_multi_index([index[axis] for axis in np.argsort(order)], shape)
        words = f"they fit the expected values with the axes in order {order}: transposed?"
        yield np.asarray(sources), words


def find(
    expected: NDArray[Any], actual: NDArray[Any], dtype: str, faults: NDArray[np.bool_]
) -> Iterator[str]:
    """Most telling first. `expected` and `actual` are flat, and `faults` has their true shape."""
    places = np.flatnonzero(faults)
    places = places[:: places.size // _SAMPLE | 1]
    if places.size < 4:
        return
    wanted, got = from_type(expected[places], dtype), from_type(actual[places], dtype)
    if dtype in dtypes.QUANTIZED and np.isin(wanted, steps.limits(dtype)).all():
        yield "they are wrong only where the expected value saturates"
    if np.unique(got).size == 1:
        yield f"every wrong value is {got[0]:.9g}: were they written at all?"

    errors = steps.distances(expected[places], actual[places], dtype)
    for sources, words in _misplacements(places, faults.shape):
        inside = (sources >= 0) & (sources < expected.size)
        left = steps.distances(expected[sources[inside]], actual[places[inside]], dtype)
        if left.size >= max(4, places.size / 4) and (left < errors[inside] / 4).mean() >= 0.9:
            yield words

    if places.size >= 20:
        directions = {
            "nearer to zero than expected: is the rounding a truncation?": abs(got) < abs(wanted),
            "lower than expected": got < wanted,
            "higher than expected": got > wanted,
            "further from zero than expected": abs(got) > abs(wanted),
        }
        yield from (f"they are all {words}" for words, holds in directions.items() if holds.all())
