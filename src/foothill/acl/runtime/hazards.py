"""Admits work to a stream, unless it races with work that has not been synchronised.

Work that Python queues goes into its blocks' histories at once, with its exact bytes. C++ has no
time for that. It notes only each stream's last ticket on each block, and the plans that it has
launched. The notes let it launch where no race is possible; Python makes them for its own work too.
Where one is possible, Python moves those plans into the histories, and decides.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from foothill._native import acl as native
from foothill.acl.runtime import blocks, handles
from foothill.acl.runtime.histories import Access, History
from foothill.acl.runtime.queues import Stream
from foothill.acl.runtime.tasks import Task, Work
from foothill.core.errors import AclError
from foothill.core.tensor import View

# Each block has a history of its own. All other memory shares this one.
_outside_blocks = History()


def _block(view: View) -> blocks.Block | None:
    return view.owner if isinstance(view.owner, blocks.Block) else blocks.at(view.address)


def _access(view: View, stream: Stream, ticket: int, task: Task) -> Access:
    return Access(View(view.spec, view.address, None), stream, ticket, task.function)


def learn_launches(stream: Stream) -> None:
    """C++ only lists the plans that it launches. They enter the histories when a race may be near.

    By then later work of the same stream may be there, so they have histories of their own.
    """
    for ticket, task in sorted(stream.native.take_launches(), key=lambda launch: launch[0]):
        for view, is_write in task.accesses():
            if view.owner.lease:
                view.owner.plan_history.log(is_write).add(_access(view, stream, ticket, task))


def _histories(view: View, writes: bool, stream: Stream | None) -> list[History]:
    if not (block := _block(view)):
        return [_outside_blocks]
    for handle in block.native.rivals_with_launches(stream.native if stream else None, writes):
        if isinstance(rival := handles.look_up(handle), Stream):
            learn_launches(rival)
    return [block.history, block.plan_history]


def refuse_races(task: Task, stream: Stream | None) -> None:
    """Anything races with a write, and a write also races with a read."""
    for view, is_write in task.accesses():
        for history in _histories(view, is_write, stream):
            for wrote in (True, False) if is_write else (True,):
                if old := history.log(wrote).find_unordered(view, stream):
                    raise AclError(
                        f"{view.spec.name} touches memory that {old.function} "
                        f"{'writes' if wrote else 'reads'} as {old.view.spec.name} on "
                        f"{old.stream}, and that work has not been synchronised; synchronise the "
                        "stream or wait for an event first"
                    )


@contextlib.contextmanager
def admitting() -> Iterator[None]:
    """No other thread launches anything meanwhile, from Python or from C++."""
    with handles.lock:
        native.add_pauses(1)
        try:
            yield
        finally:
            native.add_pauses(-1)


def admit(task: Task, stream: Any) -> Work:
    """Refuses the task or accepts it. Returns what the caller must then do, without the lock.

    A view with no owner is of memory that the program may free as soon as the call returns, so
    such work is waited for, even through an interrupt.
    """
    with admitting():
        queue = None if stream is None else handles.find("stream", stream, Stream)
        work = task.leased()
        if queue and queue.captured is not None:
            queue.capture(task)
            return lambda: None
        refuse_races(task, queue)
        if not queue:
            return work
        ticket, accesses = queue.submit(task.function, work), task.accesses()
        for view, is_write in accesses:
            if block := _block(view):
                block.native.note(queue.native, ticket, is_write)
            if is_write or view.owner is not None:
                history = block.history if block else _outside_blocks
                history.log(is_write).add(_access(view, queue, ticket, task))
    is_fleeting = any(view.owner is None for view, _ in accesses)
    return lambda: queue.wait_for(ticket) if is_fleeting else None
