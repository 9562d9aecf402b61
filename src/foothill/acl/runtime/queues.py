"""A stream's thread, and the clocks that say which work is ordered before which.

Each piece of work takes the next ticket of its stream. A clock maps streams to tickets, and covers
all work up to them. Clocks advance with the program's calls and never with the work's progress, so
what follows from them is the same on every run.
"""

import _thread
import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import TypeAlias

from foothill.acl.runtime import handles, interrupts, system
from foothill.acl.status import LateFailure, explain
from foothill.core.errors import AclError

Clock: TypeAlias = dict["Stream", int]
Work: TypeAlias = Callable[[], object]

# How long a wait may keep an interrupt from arriving.
_INTERRUPT_SECONDS = 0.05


class Stream(handles.Resource):
    kind = "stream"

    def __init__(self) -> None:
        self.clock: Clock = {}  # covers what the next piece of work will follow
        self.synchronised = 0  # the last ticket that the host has waited for
        self._issued = self._finished = 0
        self._failures: deque[tuple[int, LateFailure]] = deque()
        self._queue: queue.SimpleQueue[tuple[str, Work] | None] = queue.SimpleQueue()
        self._progress = threading.Condition()
        self._process = os.getpid()
        self._start_thread()

    def __str__(self) -> str:
        return f"stream {self.handle:#x}"

    def _start_thread(self) -> None:
        try:
            # A threading.Thread would allocate before it could hide from the leak checker.
            with system.signals_blocked():
                _thread.start_new_thread(self._serve, ())
        except RuntimeError as failure:
            raise MemoryError(f"no thread for the stream: {failure}") from None
        self._has_thread = True

    def _serve(self) -> None:
        system.hide_thread_from_leak_checker()
        while item := self._queue.get():
            try:
                item[1]()
            except Exception as cause:
                message, status = explain(item[0], cause)
                failure = LateFailure(f"{item[0]} failed on {self}: {message}", status)
                self._failures.append((self._finished + 1, failure))
            del item  # lets go of the work's memory before anyone hears that it is done
            with self._progress:
                self._finished += 1
                self._progress.notify_all()

    def is_inherited(self) -> bool:
        return self._process != os.getpid()

    def _refuse_if_inherited(self) -> None:
        if self.is_inherited():
            raise AclError(f"{self} was made before a fork; make another in this process")

    def submit(self, name: str, work: Work) -> int:
        """Returns the work's ticket."""
        self._refuse_if_inherited()
        with handles.lock:
            if not self._has_thread:
                self._start_thread()
            self._issued += 1
            self.clock[self] = self._issued
            self._queue.put((name, work))
            return self._issued

    def follow(self, clock: Clock) -> None:
        """Later work waits for what `clock` covers."""
        with handles.lock:
            self.submit("aclrtStreamWaitEvent", lambda: wait(clock))
            merged = {s: max(clock.get(s, 0), self.clock.get(s, 0)) for s in {*clock, *self.clock}}
            self.clock = {s: ticket for s, ticket in merged.items() if ticket > s.synchronised}

    def now(self) -> Clock:
        with handles.lock:
            return dict(self.clock)

    def wait_for(self, ticket: int, seconds: float | None = None) -> bool:
        """False if the time ran out first."""
        self._refuse_if_inherited()
        with self._progress:
            return self._progress.wait_for(lambda: self._finished >= ticket, seconds)

    def is_idle(self) -> bool:
        return self._finished == self._issued

    def take_failures(self, ticket: int) -> Iterator[LateFailure]:
        while self._failures and self._failures[0][0] <= ticket:
            yield self._failures.popleft()[1]

    def end_thread(self) -> None:
        """The thread ends after the work that is queued. More work would start another."""
        with handles.lock:
            if self._has_thread:
                self._queue.put(None)
                self._has_thread = False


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
            stream.synchronised = max(stream.synchronised, ticket)
            failures += stream.take_failures(ticket)
    if failures:
        raise LateFailure("; ".join(dict.fromkeys(map(str, failures))), failures[0].status)


def synchronise(clock: Clock) -> None:
    wait_interruptibly(clock)
    settle(clock)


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
