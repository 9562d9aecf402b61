"""Makes Python's signal handlers wait until a runtime call has ended.

Python runs a handler on the main thread, between any two bytecodes. One that raises, as Ctrl-C's
does, would leave the bookkeeping half done. Blocking the signal would not help, since any other
thread can receive it on Python's behalf. So for the length of a call, each handler is replaced by a
stand-in that only notes the signal.
"""

import functools
import inspect
import os
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeAlias, TypeVar

from foothill.acl.runtime import system

Result = TypeVar("Result")
_Handler: TypeAlias = Callable[[int, FrameType | None], object]

_signal = system.raw_signal
_NUMBERS = range(1, _signal.NSIG)

# What `getsignal` last gave for each signal, and the signals among them that had a handler.
_last_seen: list[object] = []
_last_handled: list[int] = []


def _handled_signals() -> list[int]:
    """The signals whose handlers are written for Python."""
    global _last_seen, _last_handled
    if (seen := list(map(_signal.getsignal, _NUMBERS))) != _last_seen:
        handled = [number for number in _NUMBERS if callable(seen[number - 1])]
        _last_seen, _last_handled = seen, handled
    return _last_handled


class _Hold:
    """The handlers that one call has replaced, and the signals that have arrived meanwhile."""

    def __init__(self) -> None:
        self.is_complete = False  # whether every handler is replaced, so that none can run
        self.arrived: dict[int, _Handler] = {}
        self._replaced: list[tuple[int, _Handler, _Handler, system.SignalAction]] = []

    def _note(self, handler: _Handler, number: int, frame: FrameType | None) -> None:
        if self._replaced:
            self.arrived[number] = handler
        else:  # another thread read the stand-in from `getsignal`, and it was set again later
            handler(number, frame)

    def begin(self) -> None:
        for number in _handled_signals():
            # Setting a handler also resets what the system knows of the signal: its flags, and
            # any C handler in front of Python's. Those are put back at once.
            handler, action = _signal.getsignal(number), system.signal_action(number)
            stand_in = functools.partial(self._note, handler)
            self._replaced.append((number, handler, stand_in, action))
            _signal.signal(number, stand_in)
            system.set_signal_action(number, action)
        self.is_complete = True

    def end(self) -> None:
        """Puts the handlers back, and runs those that are due. Any of them may raise meanwhile."""
        self.is_complete = False
        try:
            while self._replaced:
                number, handler, stand_in, action = self._replaced[-1]
                # Anything else was set by a handler that has just run, and must stay.
                if _signal.getsignal(number) in (stand_in, handler):
                    _signal.signal(number, handler)
                    system.set_signal_action(number, action)
                self._replaced.pop()
            while self.arrived:
                number, frame = min(self.arrived), inspect.currentframe()
                handler = self.arrived[number]
                del self.arrived[number]
                handler(number, frame)
        finally:
            if self._replaced or self.arrived:
                self.end()


class _Current(threading.local):
    hold: _Hold | None = None
    runs_handlers: bool | None = None  # None until this thread's first call


_current = _Current()


def _runs_handlers() -> bool:
    """Whether this is Python's main thread.

    `threading.main_thread` is whichever thread first imported that module, so `signal` is asked
    instead. It checks the thread before it checks the handler, and None is never accepted.
    """
    try:
        _signal.signal(_signal.SIGINT, None)
    except (TypeError, ValueError) as refusal:
        return isinstance(refusal, TypeError)
    return False


def _after_fork() -> None:
    """The thread that forked is the child's main thread."""
    _current.runs_handlers = True


os.register_at_fork(after_in_child=_after_fork)


def uninterrupted(function: Callable[..., Result], *arguments: Any) -> Result:
    """A handler runs before `function`, after it, or where it calls `let_in`."""
    if _current.runs_handlers is None:
        _current.runs_handlers = _runs_handlers()
    outer = _current.hold
    if (outer and outer.is_complete) or not _current.runs_handlers:
        return function(*arguments)
    hold = _Hold()
    try:
        _current.hold = hold
        hold.begin()
        return function(*arguments)
    finally:
        _current.hold = outer
        hold.end()


def let_in() -> None:
    """Runs the handlers that are due. The caller must have changed nothing, and hold no lock."""
    if (hold := _current.hold) and hold.arrived:
        hold.end()
        hold.begin()


def is_arriving() -> bool:
    """Whether the exception at hand came from a handler, by way of `let_in`."""
    return bool(_current.hold and not _current.hold.is_complete)
