"""Finds the ranges of integers that overlap a given one, without looking at the others."""

import bisect
from collections.abc import Iterable
from typing import Generic, TypeAlias, TypeVar

Group = TypeVar("Group")
Item = TypeVar("Item")
Range: TypeAlias = tuple[int, int]  # the first integer, and the one past the last

# Inserting into a list takes time in proportion to its length, which is slight up to this one.
_MOST_ENDS = 1 << 16


class Cover:
    """The union of the ranges that were added, or more. It rules most searches out cheaply."""

    def __init__(self) -> None:
        self._ends: list[int] = []  # sorted: where a stretch begins, where it ends, and so on

    def add(self, low: int, high: int) -> None:
        first, last = bisect.bisect_left(self._ends, low), bisect.bisect_right(self._ends, high)
        # An odd index means that the end lies inside an existing stretch, which absorbs it.
        self._ends[first:last] = [low] * (first % 2 == 0) + [high] * (last % 2 == 0)
        if len(self._ends) > _MOST_ENDS:
            del self._ends[1:-1]

    def may_overlap(self, low: int, high: int) -> bool:
        place = bisect.bisect_right(self._ends, low)
        return place % 2 == 1 or (place < len(self._ends) and self._ends[place] < high)


def _cells(ranges: Iterable[Range], longest: int) -> tuple[list[int], set[int]]:
    """The cells that the ranges fill, and those that they cut, each named by the sum of its ends.

    Cells that are larger than `longest` are left out, since no range can fill them.
    """
    filled, cut = [], set()
    for low, high in ranges:
        for end in low, high:
            size = 2 * (end & -end)  # twice the largest power of two that divides it
            while 0 < size <= longest:
                cut.add(2 * (end & -size) + size)
                size *= 2
        while low < high:
            size = 1 << (high - low).bit_length() - 1
            if low % size:
                size = low & -low
            filled.append(2 * low + size)
            low += size
    return filled, cut


class Index(Generic[Group, Item]):
    """A segment tree, kept in dictionaries.

    A cell is a range whose size is a power of two and whose start is a multiple of that size. A
    range is tiled by a few cells that it fills, and it cuts the larger cells that its two ends lie
    inside. Two ranges overlap exactly when one of them fills a cell that the other fills or cuts.

    Each cell keeps its items by group, oldest first, so that a search can skip a whole group.
    """

    def __init__(self, longest: int) -> None:
        self.longest = longest  # no range that is added or searched for may be longer
        self._count = 0
        self._filling: dict[int, dict[Group, list[Item]]] = {}
        self._cutting: dict[int, dict[Group, list[Item]]] = {}

    def __len__(self) -> int:
        return self._count

    def add(self, ranges: Iterable[Range], group: Group, item: Item) -> None:
        filled, cut = _cells(ranges, self.longest)
        for table, cells in (self._filling, filled), (self._cutting, cut):
            for cell in cells:
                if groups := table.get(cell):
                    groups.setdefault(group, []).append(item)
                else:
                    table[cell] = {group: [item]}
        self._count += 1

    def overlapping(self, ranges: Iterable[Range]) -> list[dict[Group, list[Item]]]:
        """The items whose ranges overlap these. One item may appear more than once."""
        filled, cut = _cells(ranges, self.longest)
        return [
            *filter(None, map(self._filling.get, (*filled, *cut))),
            *filter(None, map(self._cutting.get, filled)),
        ]
