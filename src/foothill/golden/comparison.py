"""How one tensor differs from its golden value."""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foothill.catalog.tolerance import Tolerance
from foothill.core import dtypes
from foothill.core.tensor import Shape
from foothill.golden import clues, leeway, patterns, steps, ties
from foothill.reference.rounding import from_type

SAME, CLOSE, OUTSIDE = range(3)

_CHUNK = 2**20

# As a share of the element and of the median element. It is above one step of bfloat16.
_FAR = 2**-6


class Element(NamedTuple):
    position: Shape
    expected: float
    actual: float
    steps: int | None  # None if one of them is NaN


@dataclass
class Census:
    """How many elements are of some kind."""

    expected: int = 0
    actual: int = 0
    only_one: int = 0

    def add(self, expected: NDArray[np.bool_], actual: NDArray[np.bool_]) -> None:
        self.expected += int(expected.sum())
        self.actual += int(actual.sum())
        self.only_one += int((expected != actual).sum())


@dataclass
class Comparison:
    name: str
    dtype: str
    tolerance: Tolerance
    grades: NDArray[np.uint8]  # SAME, CLOSE or OUTSIDE for each element
    different: int = 0
    outside: int = 0
    one_step_outside: int = 0
    far_but_allowed: int = 0  # by a floor that is not small beside the values
    why_not_ties: str | None = None  # of the differences that only a tie could excuse
    is_of_itself: bool = False  # whether both sides were read from one file
    is_of_a_twin: bool = False  # whether both are golden values as written, with the same bytes
    is_recorded: bool = False  # whether foothill wrote the expected values as golden ones
    is_of_format_1: bool = False  # so the elements have no tolerances of their own
    has_open_bound: bool = False  # in the record, so the steps are an estimate
    nans: Census = field(default_factory=Census)
    saturated: Census = field(default_factory=Census)  # infinite, in the wider types
    worst: list[Element] = field(default_factory=list)
    patterns: list[str] = field(default_factory=list)
    clues: list[str] = field(default_factory=list)

    @property
    def allowed_to_differ(self) -> int:
        return math.ceil(self.tolerance.rate * self.grades.size)

    @property
    def matches(self) -> bool:
        return self.outside == 0 and not self.why_not_ties and self._close_are_few

    @property
    def _close_are_few(self) -> bool:
        return self.different - self.outside <= self.allowed_to_differ

    @property
    def faults(self) -> NDArray[np.bool_]:
        """The elements to blame: all that differ, if those within tolerance are too many."""
        are_excused = self._close_are_few and not self.why_not_ties
        return np.asarray(self.grades >= (OUTSIDE if are_excused else CLOSE))


@np.errstate(all="ignore")
def compare(
    name: str,
    expected: NDArray[Any],
    actual: NDArray[Any],
    dtype: str,
    tolerance: Tolerance,
    most_listed: int,
    is_swapped: bool = False,
) -> Comparison:
    """`is_swapped` says that the golden values, which the tolerance is about, are in `actual`."""
    shape = expected.shape
    result = Comparison(name, dtype, tolerance, np.zeros(shape, np.uint8))
    expected, actual, grades = expected.reshape(-1), actual.reshape(-1), result.grades.reshape(-1)
    limits, ranked, need_a_tie = steps.limits(dtype), [], np.zeros(expected.size, bool)
    words = leeway.unpacked(tolerance.leeway, expected.size) if tolerance.leeway else None
    for first in range(0, expected.size, _CHUNK):
        one, other = expected[first : first + _CHUNK], actual[first : first + _CHUNK]
        wanted, got = from_type(one, dtype), from_type(other, dtype)
        result.nans.add(np.isnan(wanted), np.isnan(got))
        result.saturated.add(np.isin(wanted, limits), np.isin(got, limits))

        places = np.flatnonzero(steps.bits(one) != steps.bits(other))
        distances = steps.distances(one[places], other[places], dtype)
        places, distances = places[distances > 0], distances[distances > 0]
        gaps = np.abs(wanted[places] - got[places])
        # Wide integers can differ where their float64 values do not.
        by_floor = (gaps <= tolerance.floor) & (tolerance.floor > 0)
        by_floor &= tolerance.holds_everywhere("floor")
        if words is not None:
            golden, other_side = (got, wanted) if is_swapped else (wanted, got)
            by_floor |= leeway.allows(words[first + places], golden[places], other_side[places])
        by_steps = (distances <= tolerance.steps) & tolerance.holds_everywhere("steps")
        need_a_tie[first + places] = by_steps & ~by_floor
        is_close = by_steps | by_floor
        is_outside = ~(is_close & np.isfinite(wanted[places]) & np.isfinite(got[places]))
        grades[first + places] = np.where(is_outside, OUTSIDE, CLOSE)
        result.different += places.size
        result.outside += int(is_outside.sum())
        result.one_step_outside += int((~is_close & (distances == 1)).sum())
        if places.size and dtype not in dtypes.QUANTIZED:
            is_far = gaps > _FAR * np.maximum(np.abs(wanted[places]), np.median(np.abs(wanted)))
            result.far_but_allowed += int((is_far & by_floor & ~is_outside).sum())
        for i in np.lexsort((~distances, ~is_outside))[:most_listed]:
            far, place = int(distances[i]), places[i]
            position = tuple(map(int, np.unravel_index(first + place, shape)))
            values = float(wanted[place]), float(got[place])
            element = Element(position, *values, None if np.isnan(values).any() else far)
            ranked.append((not is_outside[i], -far, element))
    result.worst = [element for *_, element in sorted(ranked)[:most_listed]]

    if tolerance.checks_ties:
        result.why_not_ties = ties.why_not_ties(need_a_tie.reshape(shape), expected, dtype)
    if not result.matches:
        faults = result.faults
        result.patterns = patterns.find(faults)
        result.clues = list(itertools.islice(clues.find(expected, actual, dtype, faults), 1))
    return result
