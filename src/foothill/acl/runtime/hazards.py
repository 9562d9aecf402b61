"""Admits work to a stream, unless it races with work that has not been synchronised."""

from collections.abc import Sequence
from typing import Any

from foothill.acl.runtime import blocks, handles
from foothill.acl.runtime.histories import Access, History
from foothill.acl.runtime.queues import Stream, Work
from foothill.core.errors import AclError
from foothill.core.tensor import View, overlap

# Each block has a history of its own. All other memory shares this one.
_outside_blocks = History()


def _history(view: View) -> History:
    block = view.owner if isinstance(view.owner, blocks.Block) else blocks.at(view.address)
    return block.history if block else _outside_blocks


def _lease(view: View) -> blocks.Lease | None:
    if not isinstance(view.owner, blocks.Block):
        return None
    if not view.owner.lease:  # another thread has freed it since the view was made
        view.owner.check_holds(view.spec.name, *overlap.address_range(view))
    return view.owner.lease


def _refuse_race(view: View, writes: bool, history: History, stream: Stream | None) -> None:
    """Anything races with a write, and a write also races with a read."""
    for verb, log in [("writes", history.writes), ("reads", history.reads)][: 1 + writes]:
        if old := log.find_unordered(view, stream):
            raise AclError(
                f"{view.spec.name} touches memory that {old.function} {verb} as "
                f"{old.view.spec.name} on {old.stream}, and that work has not been synchronised; "
                "synchronise the stream or wait for an event first"
            )


def admit(
    function: str, work: Work, reads: Sequence[View], writes: Sequence[View], stream: Any
) -> Work:
    """Refuses the work or accepts it. Returns what the caller must then do, without the lock.

    A view with no owner is of memory that the program may free as soon as the call returns, so
    such work is waited for, even through an interrupt.
    """
    touched = [(view, False) for view in reads] + [(view, True) for view in writes]
    touched = [(view, is_write) for view, is_write in touched if 0 not in view.spec.shape]
    with handles.lock:
        queue = None if stream is None else handles.find("stream", stream, Stream)
        leases = [_lease(view) for view, _ in touched]
        histories = [_history(view) for view, _ in touched]
        for (view, is_write), history in zip(touched, histories, strict=True):
            _refuse_race(view, is_write, history, queue)

        def leased_work(held: object = leases) -> None:
            work()

        if not queue:
            return leased_work
        ticket = queue.submit(function, leased_work)
        for (view, is_write), history in zip(touched, histories, strict=True):
            if is_write or view.owner is not None:
                log = history.writes if is_write else history.reads
                log.add(Access(View(view.spec, view.address, None), queue, ticket, function))
    is_fleeting = any(view.owner is None for view, _ in touched)
    return lambda: queue.wait_for(ticket) if is_fleeting else None
