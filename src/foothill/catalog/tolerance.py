"""How far a result may be from a golden one."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from foothill.core.errors import AclError
from foothill.reference.pieces import Index
from foothill.reference.rounding import Float64


class Range(NamedTuple):
    """For a piece of an output: what right kernels may hold just before their last rounding."""

    place: Index
    low: Float64
    high: Float64

    @classmethod
    def around(cls, place: Index, exact: Float64, slack: Float64) -> "Range":
        return cls(place, exact - slack, exact + slack)


class Ranges(NamedTuple):
    """The ranges of a whole output."""

    pieces: Iterable[Range]
    # Whether terms can cancel. If so, errors are absolute, and `--floor` overrides the ranges.
    # Otherwise `--steps` overrides them.
    cancels: bool


@dataclass(frozen=True)
class Tolerance:
    """Without a leeway, an element passes if it is within `steps` of its type, or within `floor`.

    With one, each element must be within its own leeway, and `steps` and `floor` only summarise the
    widest. `floor` is an absolute error.
    """

    steps: int = 0
    floor: float = 0
    rate: float = 1  # the share of elements that may differ at all
    # How far each element may move, and which way. `golden/leeway.py` packs and reads it.
    leeway: bytes = field(default=b"", repr=False)
    # Which of "steps" and "floor" hold for every element even beside a leeway.
    uniform: frozenset[str] = frozenset()
    # If set, the elements that only `steps` lets pass must be as rare and scattered as ties are.
    checks_ties: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.steps, int) and 0 <= self.steps < 2**63):
            raise AclError(f"steps is {self.steps}; it must be from 0 to 2^63 - 1")
        if not 0 <= self.floor < math.inf:
            raise AclError(f"floor is {self.floor}; it must be finite, and 0 or more")
        if not 0 <= self.rate <= 1:
            raise AclError(f"rate is {self.rate}; it must be from 0 to 1")

    def holds_everywhere(self, bound: str) -> bool:
        return not self.leeway or bound in self.uniform

    def overridden(self, **given: Any) -> "Tolerance":
        """A bound that the user gives holds for every element alike.

        A rate counts the elements that use the steps, so it makes those hold everywhere too.
        """
        uniform = {"steps" if name == "rate" else name for name in given}
        replaces_leeway = ("floor" if self.floor else "steps") in given
        return replace(
            self,
            **given,
            leeway=b"" if replaces_leeway else self.leeway,
            uniform=self.uniform | uniform,
            checks_ties=self.checks_ties and "steps" not in uniform,
        )

    def summary(self) -> dict[str, Any]:
        return {"steps": self.steps, "floor": self.floor, "rate": self.rate}


EXACT = Tolerance()
