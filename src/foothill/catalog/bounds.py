"""An accuracy clause, and the tolerance that follows from it, for a sum that may cancel."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from foothill.catalog.record import Arguments
from foothill.catalog.tolerance import MOST_FLOORS, Tolerance, with_floors
from foothill.core.float_mode import standard_floats
from foothill.reference.accuracy import Verdict, judge
from foothill.reference.rounding import Float64, values_of


class Bounds(NamedTuple):
    outputs: Sequence[str]
    reference: Callable[..., Any]
    # It takes the call's arguments, and gives how far each element may be off before its rounding.
    slacks: Callable[..., Sequence[Float64]]

    @standard_floats
    def accuracy(self, results: Any, *args: Any, **arguments: Any) -> Verdict:
        exact, slacks = (
            self.reference(*args, **arguments, rounded=False),
            self.slacks(*args, **arguments),
        )
        if len(self.outputs) == 1:
            results, exact = [results], [exact]
        return functools.reduce(Verdict.merged, map(judge, results, map(values_of, exact), slacks))

    def tolerance(self, name: str, dtype: str, size: int, arguments: Arguments) -> Tolerance:
        """Two results that each meet the clause can be twice its slack apart."""
        slack = self.slacks(**arguments)[self.outputs.index(name)]
        return with_floors(Tolerance(1), [2 * slack], size, MOST_FLOORS // len(self.outputs))
