"""Refuses outputs that share memory. Address ranges settle most cases, and a solver the rest."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill.core.errors import AclError
from foothill.core.tensor.spec import Spec, View

# The exact question is NP-hard. This much work takes a few milliseconds.
_MAX_WORK = 100_000

_extent = functools.lru_cache(maxsize=1024)(Spec.extent)


def _solve(a: NDArray[Any], b: NDArray[Any]) -> bool | None:
    try:
        return np.shares_memory(a, b, max_work=_MAX_WORK)  # type: ignore[arg-type, unused-ignore]
    except (np.exceptions.TooHardError, OverflowError):
        return None


def address_range(view: View) -> tuple[int, int]:
    low, high = _extent(view.spec)
    return view.address + low, view.address + high


def shares(a: View, b: View) -> bool | None:
    """None if it cannot be decided."""
    (low, high), (b_low, b_high) = address_range(a), address_range(b)
    return low < b_high and b_low < high and _solve(a.numpy(), b.numpy())


def neighbours(views: Sequence[View]) -> list[list[int]]:
    """The pairs of indices, each in rising order, whose address ranges meet."""
    ranges = sorted([(*address_range(view), index) for index, view in enumerate(views)])
    pairs = []
    for place, (_, high, index) in enumerate(ranges, 1):
        for low, _, other in ranges[place:]:
            if low >= high:
                break
            pairs.append(sorted((index, other)))
    return sorted(pairs)


def _refuse(shared: bool | None, output: str, other: str) -> None:
    if shared is None:
        raise AclError(
            f"{output} may overlap {other}: the strides are too intricate to decide; "
            "give the output memory of its own"
        )
    if shared:
        raise AclError(f"{output} overlaps {other}; an output must have memory of its own")


def _axes_nest(spec: Spec) -> bool:
    """Whether each axis steps over all that the finer ones cover."""
    covered = spec.itemsize
    for step, size in sorted(zip(map(abs, spec.strides), spec.shape, strict=True)):
        if size > 1 and step < covered:
            return False
        covered += step * (size - 1)
    return True


def refuse_self_overlap(spec: Spec) -> None:
    if spec.size == 0 or _axes_nest(spec):
        return
    # Nothing is read, so any address will do. Two elements that collide differ first on some axis,
    # and can be shifted so that one of them has index 0 there.
    array = View(spec, 1 - spec.extent()[0], None).numpy()
    for axis in range(spec.rank):
        rest = array[(0,) * axis]
        _refuse(_solve(rest[:1], rest[1:]), spec.name, "itself")


def is_same(a: View, b: View) -> bool:
    """Whether two views of one type have each element in the same place."""
    if a.spec.shape != b.spec.shape:
        return False
    axes = zip(a.spec.shape, a.spec.strides, b.spec.strides, strict=True)
    return a.address == b.address and all(size == 1 or s == t for size, s, t in axes)


def refuse_overlap(output: View, other: View) -> None:
    _refuse(shares(output, other), output.spec.name, other.spec.name)
