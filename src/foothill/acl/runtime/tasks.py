"""A piece of work, with the memory that it touches."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from foothill import _native
from foothill._native import acl as native
from foothill.acl.runtime import blocks
from foothill.core.operator import Launch
from foothill.core.tensor import View, overlap

Work: TypeAlias = Callable[[], object]


class BoundKernel(NamedTuple):
    """A CPU kernel and its operands' addresses, which C++ can launch without Python."""

    launch: _native.Kernel
    addresses: list[int]

    @classmethod
    def of(cls, launch: Launch, views: Sequence[View | None]) -> "BoundKernel | None":
        """None if the launch is not just one such kernel."""
        if not isinstance(launch.run, _native.Kernel):
            return None
        return cls(launch.run, [view.address if view else 0 for view in views])


def _run_holding(leases: object, run: Work) -> None:
    run()


class Task(NamedTuple):
    function: str
    run: Work
    reads: Sequence[View]
    writes: Sequence[View]
    kernel: BoundKernel | None = None  # does the same as `run`
    workspace: View | None = None  # must last as long as the work, but is not checked for races

    def accesses(self) -> list[tuple[View, bool]]:
        """Each view that is not empty, and whether it is written."""
        listed = [(view, False) for view in self.reads] + [(view, True) for view in self.writes]
        return [(view, is_write) for view, is_write in listed if 0 not in view.spec.shape]

    def _in_blocks(self) -> list[tuple[View, bool]]:
        listed = self.accesses() + [(view, False) for view in [self.workspace] if view]
        return [pair for pair in listed if isinstance(pair[0].owner, blocks.Block)]

    def leased(self) -> Work:
        """`run`, holding on to the memory. The caller has the runtime's lock."""
        views = [view for view, _ in self._in_blocks()]
        for view in views:  # it may have been freed since the view was made
            view.owner.check_holds(view.spec.name, *overlap.address_range(view))
        return functools.partial(_run_holding, [view.owner.lease for view in views], self.run)

    def outsider(self) -> View | None:
        """A view of memory that the runtime did not allocate, and so cannot vouch for later."""
        owned = (view for view, _ in self.accesses() if not isinstance(view.owner, blocks.Block))
        return next(owned, None)

    def plan(self) -> native.Plan:
        """The form in which C++ launches it again. It must have no outsider."""
        used = [(view.owner.native, is_write) for view, is_write in self._in_blocks()]
        return native.Plan(self.function, self, (self.function, self.leased()), used, self.kernel)
