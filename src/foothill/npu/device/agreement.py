"""Checks that a group's ranks make the same calls, before gloo can hang or abort on them.

Each call has a number in its group. The first rank to come posts a description in the group's
store, and the others compare theirs with it. Nobody waits for anybody.
"""

import contextlib
import json
import weakref
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from foothill.core import findings, violations
from foothill.core.errors import AclError
from foothill.npu.device import faults, native

# The store's keys are reused in turn. A rank that is further behind than this is not checked.
_KEYS = 1024
_GENERATIONS = "foothill/generations/"


class Description(NamedTuple):
    """One rank's side of a call."""

    rank: int
    text: str  # for a message
    essence: str  # ranks that differ in this cannot compute anything
    detail: str = ""  # a device needs this to be equal too
    # For an exchange: the bytes that it sends to each rank, and that it expects from each.
    sends: dict[str, int] | None = None
    expects: dict[str, int] | None = None
    place: str = ""

    def overfills(self, other: "Description") -> bool:
        if self.sends is None or other.expects is None:
            return False
        sent, expected = self.sends.get(str(other.rank), 0), other.expects.get(str(self.rank), 0)
        # gloo lets a receive have room to spare.
        return sent > expected if self.essence == "transfer" else sent != expected

    def breaks(self, other: "Description") -> bool:
        return self.essence != other.essence or self.overfills(other) or other.overfills(self)


def note_new_group(backend_store: Any, rank: int) -> None:
    """A group that is made again has the same name, and must not find the old one's calls."""
    backend_store.add(f"{_GENERATIONS}{rank}", 1)


def _store_of(group: Any) -> Any:
    if hasattr(group, "get_group_store"):  # PyTorch 2.7 lacks it
        return group.get_group_store()
    return dist.distributed_c10d._get_process_group_store(group)


class Agreement:
    """The calls of one group."""

    def __init__(self, group: Any) -> None:
        self._store, self._numbers = _store_of(group), Counter[str]()
        generation = 0
        with contextlib.suppress(dist.DistError):
            # PyTorch gives a back end the group's store, under the name of its device.
            backend_store = torch._C._distributed_c10d.PrefixStore("npu/", self._store)
            generation = backend_store.add(f"{_GENERATIONS}{group.rank()}", 0)
        self._prefix = f"foothill/{generation}/"
        # Where a rank that finds a disagreement leaves its message, for the ranks that are waiting.
        self.verdict_key = self._prefix + "verdict"
        self._verdict: str | None = None
        # After a receive from any source, this rank no longer knows each sender's count.
        self.has_lost_count = False

    def _posted_before(self, channel: str, mine: Description) -> Iterator[Description]:
        """Yields what others have posted. If the caller goes on to the end, this posts its own."""
        number = self._numbers[channel]
        self._numbers[channel] += 1
        key, seen = f"{self._prefix}{channel}/{number % _KEYS}", b""
        posts: list[Any] = []
        while True:
            wanted = json.dumps([number, [*posts, mine]]).encode()
            if (seen := self._store.compare_set(key, seen, wanted)) == wanted:
                return
            posted_number, posts = json.loads(seen)
            if posted_number > number:
                return
            posts = posts if posted_number == number else []
            yield from (Description(*post) for post in posts)
            # In an exchange, each pair of ranks has sizes of its own to compare.
            if posts and (mine.sends is None or mine.essence == "transfer"):
                return

    def check(self, group: Any, channel: str, mine: Description) -> None:
        """`channel` names a sequence of calls that the ranks must make in one order."""
        if self._verdict:
            raise AclError(self._verdict)
        mine = mine._replace(place=str(violations.caller() or "a backward pass"))
        try:
            others = list(self._posted_before(channel, mine))
        except dist.DistError:  # the store's host may exit before a group that it is not in
            return
        for other in others:
            facts = [f"Rank {side.rank}: {side.text}, at {side.place}" for side in (other, mine)]
            if mine.breaks(other):
                fault = faults.FAULTS["disagreement"]
                findings.add_fault(fault, facts, raised=True)
                self._break_off(group, fault.explained("\n".join(facts)))
            if mine.detail != other.detail:
                try:
                    faults.report("disagreement", facts)
                except AclError as refusal:
                    self._break_off(group, str(refusal))

    def _break_off(self, group: Any, message: str) -> None:
        """Raises here, and ends the other ranks' waits. The group is of no more use."""
        self._verdict = message
        self._store.set(self.verdict_key, message)
        native.operators.hang_up(group.boxed())
        raise AclError(message) from None


_agreements: "weakref.WeakKeyDictionary[Any, Agreement]" = weakref.WeakKeyDictionary()


def of(group: Any) -> Agreement:
    if group not in _agreements:
        _agreements[group] = Agreement(group)
    return _agreements[group]
