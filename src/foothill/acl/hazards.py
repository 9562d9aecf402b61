"""Admits work to a stream, unless it races with work that has not been synchronised."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from foothill.acl import blocks, handles
from foothill.acl.queues import Stream, Work
from foothill.errors import AclError
from foothill.tensor import View, overlap


class _Access(NamedTuple):
    stream: Stream
    view: View  # without its owner
    writes: bool


# Each block maps its accesses to the latest ticket and function that made them. This does the same
# for all other memory.
_outside_blocks: dict[_Access, tuple[int, str]] = {}


def _accesses_near(view: View) -> dict[_Access, tuple[int, str]]:
    block = blocks.at(view.address)
    return block.accesses if block else _outside_blocks


def _refuse_race(view: View, writes: bool, stream: Stream | None) -> None:
    accesses = _accesses_near(view)
    for access, (ticket, function) in list(accesses.items()):
        if ticket <= access.stream.synchronised or access.stream.is_inherited():
            del accesses[access]
        elif (
            (writes or access.writes)
            and not (stream and stream.clock.get(access.stream, 0) >= ticket)
            and overlap.shares(view, access.view) is not False
        ):
            raise AclError(
                f"{view.spec.name} touches memory that {function} "
                f"{'writes' if access.writes else 'reads'} as {access.view.spec.name} on "
                f"{access.stream}, and that work has not been synchronised; "
                "synchronise the stream or wait for an event first"
            )


def admit(
    function: str, work: Work, reads: Sequence[View], writes: Sequence[View], stream: Any
) -> Work:
    """Refuses the work or accepts it. Returns what the caller must then do, without the lock.

    `work` keeps the views' owners alive. A view with none is of memory that the program may free as
    soon as the call returns, so such work is waited for.
    """
    touched = [(view, False) for view in reads] + [(view, True) for view in writes]
    touched = [(view, is_write) for view, is_write in touched if 0 not in view.spec.shape]
    with handles.lock:
        queue = None if stream is None else handles.find("stream", stream, Stream)
        for view, is_write in touched:
            _refuse_race(view, is_write, queue)
        if not queue:
            return work
        ticket = queue.submit(function, work)
        for view, is_write in touched:
            if is_write or view.owner is not None:
                access = _Access(queue, View(view.spec, view.address, None), is_write)
                _accesses_near(view)[access] = ticket, function
    is_fleeting = any(view.owner is None for view, _ in touched)
    return lambda: queue.wait_for(ticket) if is_fleeting else None
