"""A stream's thread, and the clocks that say which work is ordered before which.

Each piece of work takes the next ticket of its stream. A clock maps streams to tickets, and covers
all work up to them. Clocks advance with the program's calls and never with the work's progress, so
what follows from them is the same on every run. The queue itself is in csrc/acl/queue.h.
"""

import _thread
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeAlias

from foothill._native import acl as native
from foothill.acl.runtime import handles, interrupts, system
from foothill.acl.status import LateFailure, explain
from foothill.core.errors import AclError

if TYPE_CHECKING:
    from foothill.acl.runtime.tasks import Task

Clock: TypeAlias = dict["Stream", int]

# How long a wait may keep an interrupt from arriving.
_INTERRUPT_SECONDS = 0.05


class Stream(handles.Resource):
    kind = "stream"

    def __init__(self) -> None:
        self.handle = native.new_handle()
        self.native = native.Queue(self.handle)
        self.captured: list[Task] | None = None  # a list while the stream is capturing a graph
        self.capturing_thread: int | None = None
        self._followed: Clock = {}  # what the next piece of work will follow on other streams
        self._failures: deque[tuple[int, LateFailure]] = deque()
        self.get_ready()

    def __str__(self) -> str:
        return f"stream {self.handle:#x}"

    @property
    def synchronised(self) -> int:
        """The last ticket that the host has waited for."""
        return self.native.synchronised

    def _serve(self) -> None:
        system.hide_thread_from_leak_checker()
        while item := native.next_for_python(self.native):
            try:
                item[1]()
            except Exception as cause:
                message, status = explain(item[0], cause)
                failure = LateFailure(f"{item[0]} failed on {self}: {message}", status)
                with handles.lock:
                    self._failures.append((self.native.finished + 1, failure))
                    self.native.has_failures = True
            # This lets go of the work's memory before anyone hears that it is done.
            del item
            native.release_objects()
            self.native.finish()

    def is_inherited(self) -> bool:
        return self.native.is_inherited()

    def _refuse_if_inherited(self) -> None:
        if self.is_inherited():
            raise AclError(f"{self} was made before a fork; make another in this process")

    def refuse_if_capturing(self) -> None:
        if self.captured is not None:
            raise AclError(
                f"{self} is capturing a graph, which takes only operators, and asynchronous copies "
                "and fills; call aclmdlRICaptureEnd first"
            )

    def get_ready(self) -> None:
        """Refuses if the stream cannot take work. The caller has the lock."""
        self._refuse_if_inherited()
        self.refuse_if_capturing()
        if self.native.has_thread:
            return
        try:
            # A threading.Thread would allocate before it could hide from the leak checker.
            with system.signals_blocked():
                _thread.start_new_thread(self._serve, ())
        except RuntimeError as failure:
            raise MemoryError(f"no thread for the stream: {failure}") from None
        self.native.has_thread = True

    def submit(self, name: str, work: Callable[[], object]) -> int:
        """Returns the work's ticket."""
        with handles.lock:
            self.get_ready()
            return self.native.submit((name, work))

    def begin_capture(self) -> None:
        self.get_ready()
        self.captured, self.native.is_capturing = [], True
        self.capturing_thread = _thread.get_ident()

    def capture(self, task: "Task") -> None:
        if view := task.outsider():
            raise AclError(
                f"{view.spec.name} is the program's own memory, and {self} is capturing a graph; "
                "it must come from aclrtMalloc or aclrtMallocHost"
            )
        assert self.captured is not None
        self.captured.append(task)

    def end_capture(self) -> "list[Task]":
        if (tasks := self.captured) is None:
            raise AclError(f"{self} is not capturing a graph; call aclmdlRICaptureBegin first")
        self.captured, self.capturing_thread, self.native.is_capturing = None, None, False
        return tasks

    def follow(self, clock: Clock) -> None:
        """Later work waits for what `clock` covers."""
        with handles.lock:
            self.submit("aclrtStreamWaitEvent", lambda: wait(clock))
            for other in clock.keys() - {self}:
                self._followed[other] = max(clock[other], self.follows(other))
            self.tidy_followed()

    def tidy_followed(self) -> None:
        self._followed = {s: t for s, t in self._followed.items() if t > s.synchronised}
        self.native.followed = {s.handle or 0: ticket for s, ticket in self._followed.items()}

    def follows(self, other: "Stream") -> int:
        """The last of its tickets that the next piece of work here will follow."""
        return self.native.issued if other is self else self._followed.get(other, 0)

    def now(self) -> Clock:
        with handles.lock:
            return {**self._followed, self: ticket} if (ticket := self.native.issued) else {}

    def wait_for(self, ticket: int, seconds: float = -1) -> bool:
        """False if the time ran out first."""
        self._refuse_if_inherited()
        return native.wait_for(self.native, ticket, seconds)

    def is_idle(self) -> bool:
        return self.native.finished == self.native.issued

    def take_failures(self, ticket: int) -> Iterator[LateFailure]:
        while self._failures and self._failures[0][0] <= ticket:
            yield self._failures.popleft()[1]
        self.native.has_failures = bool(self._failures)

    def end_thread(self) -> None:
        """The thread ends after the work that is queued. More work would start another."""
        with handles.lock:
            if self.native.has_thread and not self.is_inherited():
                self.native.end_thread()


def wait(clock: Clock) -> None:
    for stream, ticket in clock.items():
        stream.wait_for(ticket)


def wait_interruptibly(clock: Clock) -> None:
    """A signal handler may raise here, so a call does this before it changes anything."""
    for stream, ticket in clock.items():
        while not stream.wait_for(ticket, _INTERRUPT_SECONDS):
            interrupts.let_in()


def settle(clock: Clock) -> None:
    """Waits, and raises the failures that `clock` covers and that have not been reported."""
    wait(clock)
    failures: list[LateFailure] = []
    with handles.lock:
        for stream, ticket in clock.items():
            stream.native.synchronise(ticket)
            failures += stream.take_failures(ticket)
        for stream in clock:
            stream.tidy_followed()
    if failures:
        raise LateFailure("; ".join(dict.fromkeys(map(str, failures))), failures[0].status)


def synchronise(clock: Clock) -> None:
    wait_interruptibly(clock)
    settle(clock)


def refuse_captures(*, of_this_thread: bool = False) -> None:
    for stream in handles.every(Stream):
        if not of_this_thread or stream.capturing_thread == _thread.get_ident():
            stream.refuse_if_capturing()


def all_work() -> Clock:
    streams = [stream for stream in handles.every(Stream) if not stream.is_inherited()]
    return {stream: stream.now().get(stream, 0) for stream in streams}


def synchronise_all() -> None:
    synchronise(all_work())


def end_threads() -> None:
    """Finishes queued work, and leaves no thread that would keep the process alive."""
    wait(clock := all_work())
    with handles.lock:
        for stream in clock:
            # A busy stream has work from a new caller, which will end the thread when it exits.
            if stream.is_idle():
                stream.end_thread()
