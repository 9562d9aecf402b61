"""Remembers the memory that queued work touches, and finds what a new access would race with.

A search looks only at accesses that are near the new one and are not ordered before it, so its cost
does not grow with the amount of work that is queued.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from foothill.acl.runtime import intervals
from foothill.acl.runtime.queues import Stream
from foothill.core.tensor import Spec, View, overlap

# A log is tidied only after this many additions, or encounters with finished work.
_TIDY_STEPS = 32

# Each period costs an index of the whole log. Views into one buffer seldom have more than one.
_MOST_PERIODS = 4


class Access(NamedTuple):
    view: View  # without its owner
    stream: Stream
    ticket: int
    function: str


def _is_over(stream: Stream, ticket: int) -> bool:
    """Whether the work can race with nothing any more."""
    return ticket <= stream.synchronised or stream.is_inherited()


@functools.lru_cache(maxsize=1024)
def _extent_within(spec: Spec, period: int) -> tuple[int, int]:
    """The extent without the axes that step by whole periods."""
    strides = tuple(step if step % period else 0 for step in spec.strides)
    return spec._replace(strides=strides).extent()


@functools.lru_cache(maxsize=1024)
def _period(spec: Spec) -> int | None:
    """The stride that best separates this view from those that interleave with it, if any does.

    That is the one of which the view touches the smallest part. For a column it is a row's stride.
    """
    shares = {}
    for step in map(abs, filter(None, spec.strides)):
        low, high = _extent_within(spec, step)
        if high - low < step:
            shares[step] = (high - low) / step
    return min(shares, key=shares.__getitem__, default=None)


def _ranges(view: View, period: int | None) -> list[intervals.Range]:
    """Ranges that hold all of the view's addresses, or their remainders modulo `period`.

    Two columns of a matrix span nearly the same addresses. Modulo the row's stride they are apart.
    """
    if not period:
        return [overlap.address_range(view)]
    low, high = _extent_within(view.spec, period)
    start = (view.address + low) % period
    end = start + min(high - low, period)
    return [(start, end)] if end <= period else [(start, period), (0, end - period)]


class _Lookup:
    """An index of a log, by `_ranges`. It takes in new accesses only when it is searched."""

    def __init__(self, accesses: list[Access], period: int | None) -> None:
        self._accesses, self._period = accesses, period
        self._index: intervals.Index[Stream, Access] = intervals.Index(longest=0)

    def near(self, view: View) -> list[dict[Stream, list[Access]]]:
        wanted, new = _ranges(view, self._period), self._accesses[len(self._index) :]
        places = [_ranges(access.view, self._period) for access in new]
        longest = max([high - low for ranges in (wanted, *places) for low, high in ranges])
        if longest > self._index.longest:
            # The length at least doubles each time, so starting again is rare.
            self._index = intervals.Index(longest=(1 << longest.bit_length()) - 1)
            return self.near(view)
        for ranges, access in zip(places, new, strict=True):
            self._index.add(ranges, access.stream, access)
        return self._index.overlapping(wanted)


class Log:
    """The reads, or the writes, of one stretch of memory. The caller holds the runtime's lock."""

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self._accesses: list[Access] = []
        self._latest: dict[Stream, list[Access]] = {}  # each stream's last access, alone
        self._cover = intervals.Cover()
        self._lookups: dict[int | None, _Lookup] = {}
        self._steps_until_tidy = _TIDY_STEPS

    def _append(self, access: Access) -> None:
        self._accesses.append(access)
        self._latest[access.stream] = [access]
        self._cover.add(*overlap.address_range(access.view))

    def _tidy(self) -> None:
        """Drops what is over or has been repeated. The longer the log, the less often it runs."""
        latest = {(access.stream, access.view): access.ticket for access in self._accesses}
        kept = [
            access
            for access in self._accesses
            if access.ticket == latest[access.stream, access.view]
            and not _is_over(access.stream, access.ticket)
        ]
        if len(kept) < len(self._accesses):
            self._clear()
            for access in kept:
                self._append(access)
        self._steps_until_tidy = len(kept) + _TIDY_STEPS

    def add(self, access: Access) -> None:
        if self._steps_until_tidy <= 0:
            self._tidy()
        self._append(access)
        self._steps_until_tidy -= 1

    def _unordered(
        self, found: list[dict[Stream, list[Access]]], stream: Stream | None
    ) -> Iterator[Access]:
        """Those that the next work on `stream` would not wait for."""
        for by_stream in found:
            for other, accesses in by_stream.items():
                ordered = stream.follows(other) if stream else 0
                for access in reversed(accesses):
                    if access.ticket <= ordered:
                        break
                    if _is_over(other, access.ticket):
                        self._steps_until_tidy -= 1
                        break
                    yield access

    def _search(self, view: View, stream: Stream | None, period: int | None) -> Iterator[Access]:
        if period not in self._lookups:
            self._lookups[period] = _Lookup(self._accesses, period)
        return self._unordered(self._lookups[period].near(view), stream)

    def find_unordered(self, view: View, stream: Stream | None) -> Access | None:
        """An access that shares a byte with `view`, and that `stream` would not wait for."""
        if not (self._accesses and self._cover.may_overlap(*overlap.address_range(view))):
            return None
        if self._steps_until_tidy <= 0:
            self._tidy()
        # A program with one stream stops here, and never pays for an index.
        if not any(self._unordered([self._latest], stream)):
            return None
        # Each period's search yields every racing access, mixed with some that only lie nearby.
        # Which yields the fewest is not known, so they take turns. If one ends, there is no race.
        searches: dict[int | None, Iterator[Access]] = {None: self._search(view, stream, None)}
        while True:
            for search in list(searches.values()):
                if not (old := next(search, None)):
                    return None
                if overlap.shares(view, old.view) is not False:
                    return old
                for period in _period(view.spec), _period(old.view.spec):
                    has_room = period in self._lookups or len(self._lookups) <= _MOST_PERIODS
                    if period not in searches and has_room:
                        searches[period] = self._search(view, stream, period)


@dataclass
class History:
    """Reads are kept apart, so that a new read never looks through them."""

    reads: Log = field(default_factory=Log)
    writes: Log = field(default_factory=Log)

    def log(self, of_writes: bool) -> Log:
        return self.writes if of_writes else self.reads
