"""The two phases of every operator: a plan, and a call that joins it to memory."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from foothill.backends import Launch
from foothill.core import tensor
from foothill.core.float_mode import standard_floats
from foothill.core.tensor import Array, Spec, View, overlap


@dataclass(frozen=True, slots=True)
class Plan:
    """All that follows from shapes, strides, types, attributes and the product."""

    launch: Launch
    outputs: tuple[Spec | None, ...]  # None for one that is not written
    in_place: tuple[tuple[int, int], ...] = ()  # (output, input) that may be the same view


def cached_plan(make: Callable[..., Plan]) -> Callable[..., Plan]:
    return functools.lru_cache(maxsize=512)(standard_floats(make))


class Call:
    """A plan and its operands, with every check made that needs no values."""

    __slots__ = ("given", "inputs", "plan", "source")

    def __init__(
        self, plan: Plan, inputs: Sequence[View | None], given: Sequence[View | None]
    ) -> None:
        assert inputs[0]
        self.plan, self.inputs, self.given, self.source = plan, inputs, given, inputs[0]
        if any(given):
            self._refuse_overlaps([*inputs, *given])

    def _refuse_overlaps(self, views: list[View | None]) -> None:
        for first, second in overlap.neighbours(views):
            other, output, index = views[first], views[second], second - len(self.inputs)
            assert other
            assert output
            in_place = (index, first) in self.plan.in_place and overlap.is_same(output, other)
            if index >= 0 and not in_place:
                overlap.refuse_overlap(output, other)

    def outputs(self) -> list[View | None]:
        """The caller's outputs, and fresh ones in the first input's library for the rest."""
        return [
            spec and (view or tensor.allocate(spec, self.source.owner))
            for spec, view in zip(self.plan.outputs, self.given, strict=True)
        ]

    def results(self, outputs: Sequence[View | None]) -> list[Array]:
        """The arrays to return, once `outputs` are written."""
        for view in self.given:
            if view:
                tensor.mark_written(view)
        return [view and view.owner for view in outputs]

    def run(self) -> list[Array]:
        outputs = self.outputs()
        self.plan.launch(*[view.address if view else 0 for view in (*self.inputs, *outputs)])
        return self.results(outputs)
