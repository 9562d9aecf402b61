"""Says in words where the marked elements of an array lie, if chance would not put them there."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foothill.core.errors import listing

_CHANCE = 1e-4
_PERIODS = (*range(2, 65), 96, 128, 256, 512, 1024)

# The share of a pattern's indices that must be marked, and of all marks that it must cover.
_LEAST_FILL, _LEAST_COVER = 0.75, 0.9


class _Noun(NamedTuple):
    one: str
    many: str
    suffix: str = ""


class _Pattern(NamedTuple):
    words: str
    members: int  # indices that fit it
    freedom: int  # marks that it would fit in any position, and that so prove nothing


def _run(low: int, high: int, size: int, is_full: bool, noun: _Noun) -> _Pattern:
    count, is_edge = high - low + 1, low == 0 or high == size - 1
    end = "first" if low == 0 else "last"
    if count == 1:
        words = f"only the {end} {noun.one} ({low})" if is_edge else f"only {noun.one} {low}"
    elif high == size - 1 and (count >= size / 2 or (noun.one == "row" and count > 8)):
        words = f"every {noun.one} from {low} on" if is_full else f"only {noun.many} from {low} on"
    elif is_edge:
        words = f"only the {end} {count} {noun.many} ({low} to {high})"
    else:
        words = f"only {noun.many} {low} to {high}"
    return _Pattern(words, count, min(count, 2) - is_edge)


def _candidates(marked: NDArray[Any], size: int, noun: _Noun) -> Iterator[_Pattern]:
    low, high = int(marked[0]), int(marked[-1])
    run = _run(low, high, size, marked.size == high - low + 1, noun)
    if marked.size >= _LEAST_FILL * run.members:
        yield run
    for period in (candidate for candidate in _PERIODS if 3 * candidate <= size):
        places = np.flatnonzero(np.bincount(marked % period)).tolist()
        members = sum(len(range(place, size, period)) for place in places)
        if marked.size >= _LEAST_FILL * members and places[-1] - places[0] < len(places) < period:
            which = f"{noun.one} {places[0]}"
            if len(places) > 1:
                which = f"{noun.many} {places[0]} to {places[-1]}"
            yield _Pattern(f"only {which} of every {period}", members, 2)
    if marked.size <= 6:
        words = f"only {noun.many} {listing(marked.tolist(), 'and')}"
        yield _Pattern(words, marked.size, marked.size)
    if run.members <= size * _LEAST_FILL:
        yield run


def _along(counts: NDArray[Any], noun: _Noun, runs_only: bool = False) -> str | None:
    total = int(counts.sum())
    for threshold in (0, counts.max() / 10):  # the second ignores a few scattered marks
        marked = np.flatnonzero(counts > threshold)
        covered = int(counts[marked].sum())
        if covered < _LEAST_COVER * total or (runs_only and np.ptp(marked) >= marked.size):
            continue
        for pattern in _candidates(marked, counts.size, noun):
            share = pattern.members / counts.size
            if covered < total and share > _LEAST_FILL:
                continue  # so wide a pattern may come from the threshold alone
            if share ** max(covered - pattern.freedom, 0) < _CHANCE:
                rest = f", apart from {total - covered} elsewhere" if covered < total else ""
                return pattern.words + noun.suffix + rest
    return None


def find(marks: NDArray[np.bool_]) -> list[str]:
    """Columns lie along the last axis, and rows count through all the others."""
    if marks.size < 2 or not marks.any():
        return []
    if marks.all():
        return ["every element"]
    if marks.ndim < 2:
        return list(filter(None, [_along(marks.reshape(-1), _Noun("element", "elements"))]))
    rows = marks.sum(-1)
    found = [_along(rows.reshape(-1), _Noun("row", "rows"), runs_only=rows.ndim > 1)]
    if rows.ndim > 1 and not found[0]:
        for axis in range(rows.ndim):
            others = tuple(other for other in range(rows.ndim) if other != axis)
            found.append(_along(rows.sum(others), _Noun("index", "indices", f" of axis {axis}")))
    found.append(_along(marks.reshape(rows.size, -1).sum(0), _Noun("column", "columns")))
    return list(filter(None, found)) or _cross(marks.reshape(rows.size, -1))


def _cross(marks: NDArray[np.bool_]) -> list[str]:
    """Some whole rows and some whole columns, as the tiles at two edges make."""
    is_whole = marks.mean(1) > _LEAST_FILL
    if not 0 < is_whole.sum() <= len(marks) / 2 or not marks[~is_whole].any():
        return []
    rows = _along(marks.sum(1) * is_whole, _Noun("row", "rows"))
    columns = _along(marks[~is_whole].sum(0), _Noun("column", "columns"))
    return [f"{rows}, and {columns.removeprefix('only ')}"] if rows and columns else []
