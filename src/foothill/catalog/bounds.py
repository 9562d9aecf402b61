"""An accuracy clause, and the ranges that follow from it, for a sum that may cancel."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from foothill.catalog.record import Arguments
from foothill.catalog.tolerance import Range
from foothill.core.float_mode import standard_floats
from foothill.reference.accuracy import Verdict, judge
from foothill.reference.pieces import Index
from foothill.reference.rounding import Float64, values_of


class Bounds(NamedTuple):
    reference: Callable[..., Any]
    # It takes the call's arguments, and gives how far each element may be off before its rounding.
    slacks: Callable[..., Sequence[Float64]]

    @standard_floats
    def accuracy(self, results: Any, *args: Any, **arguments: Any) -> Verdict:
        exact, slacks = (
            self.reference(*args, **arguments, rounded=False),
            self.slacks(*args, **arguments),
        )
        if len(slacks) == 1:
            results, exact = [results], [exact]
        return functools.reduce(Verdict.merged, map(judge, results, map(values_of, exact), slacks))

    def ranges(self, calls: Iterable[tuple[Index, Arguments]]) -> Iterator[Range]:
        """Each call makes one piece of the only output.

        The slack is doubled, since another kernel's exp, or its order of steps, may round more.
        """
        for place, arguments in calls:
            (slack,) = self.slacks(**arguments)
            yield Range.around(place, self.reference(**arguments, rounded=False), 2 * slack)
