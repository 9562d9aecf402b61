"""Admits work to a stream, unless it races with work that has not been synchronised."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from foothill.acl import blocks, handles
from foothill.acl.queues import Stream, Work
from foothill.errors import AclError
from foothill.tensor import View, overlap


class _Access(NamedTuple):
    view: View  # without its owner
    writes: bool
    low: int
    high: int


# For each stream, its accesses with the ticket and the function that last made each, oldest first.
_History: TypeAlias = dict[Stream, OrderedDict[_Access, tuple[int, str]]]

# Each block has a history of its own. This is that of all other memory.
_outside_blocks: _History = {}


def _access(view: View, writes: bool) -> tuple[_Access, _History]:
    low, high = overlap.address_range(view)
    block = view.owner if isinstance(view.owner, blocks.Block) else blocks.at(view.address)
    access = _Access(View(view.spec, view.address, None), writes, low, high)
    return access, block.accesses if block else _outside_blocks


def _forget_synchronised(history: _History) -> None:
    for stream, accesses in list(history.items()):
        while accesses and next(iter(accesses.values()))[0] <= stream.synchronised:
            accesses.popitem(last=False)
        if not accesses or stream.is_inherited():
            del history[stream]


def _refuse_race(new: _Access, history: _History, stream: Stream | None) -> None:
    for other, accesses in history.items():
        ordered = stream.clock.get(other, 0) if stream else 0
        for old, (ticket, function) in reversed(accesses.items()):
            if ticket <= ordered:
                break
            meets = (new.writes or old.writes) and new.low < old.high and old.low < new.high
            if meets and overlap.shares(new.view, old.view) is not False:
                raise AclError(
                    f"{new.view.spec.name} touches memory that {function} "
                    f"{'writes' if old.writes else 'reads'} as {old.view.spec.name} on {other}, "
                    "and that work has not been synchronised; "
                    "synchronise the stream or wait for an event first"
                )


def admit(
    function: str, work: Work, reads: Sequence[View], writes: Sequence[View], stream: Any
) -> Work:
    """Refuses the work or accepts it. Returns what the caller must then do, without the lock.

    A view with no owner is of memory that the program may free as soon as the call returns, so
    such work is waited for.
    """
    touched = [(view, False) for view in reads] + [(view, True) for view in writes]
    touched = [(view, is_write) for view, is_write in touched if 0 not in view.spec.shape]
    with handles.lock:
        queue = None if stream is None else handles.find("stream", stream, Stream)
        accesses = [_access(*each) for each in touched]
        for access, history in accesses:
            if history:
                _forget_synchronised(history)
                _refuse_race(access, history, queue)
        leases = [view.owner.lease for view, _ in touched if isinstance(view.owner, blocks.Block)]

        def leased_work(held: object = leases) -> None:
            work()

        if not queue:
            return leased_work
        ticket = queue.submit(function, leased_work)
        for (view, _), (access, history) in zip(touched, accesses, strict=True):
            if access.writes or view.owner is not None:
                own = history.setdefault(queue, OrderedDict())
                own[access] = ticket, function
                own.move_to_end(access)
    is_fleeting = any(view.owner is None for view, _ in touched)
    return lambda: queue.wait_for(ticket) if is_fleeting else None
