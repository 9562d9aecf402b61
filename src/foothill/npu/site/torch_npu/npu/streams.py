"""Streams and events. csrc/device/waits.h says what each wait means to the checks."""

from typing import Any, NoReturn

import torch

from foothill.npu.device.options import MOST_DEVICES

from .._missing import missing
from .devices import Device, current_device, index_of, set_device

__all__ = [
    "Event",
    "Stream",
    "StreamContext",
    "current_stream",
    "default_stream",
    "set_stream",
    "stream",
]


def _check(value: object, kind: type) -> None:
    """Some versions of PyTorch crash on an argument of the wrong type."""
    if not isinstance(value, kind):
        raise TypeError(f"expected a {kind.__name__}, but got {type(value).__name__}")


class Stream(torch.Stream):
    """A new stream on a device, by default the current one."""

    def __new__(cls, device: Device = None, priority: int = 0, **identity: int) -> "Stream":
        new: Any = super().__new__
        if identity:
            made: Stream = new(cls, **identity)
        else:
            made = new(cls, torch.device("npu", index_of(device)), priority=priority)
        return made

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __getattr__(self, name: str) -> NoReturn:
        missing("torch.npu.Stream", name)

    @property
    def npu_stream(self) -> int:
        """A number that no other stream of this process has. It is no address."""
        return self.stream_id * MOST_DEVICES + self.device_index + 1

    def wait_event(self, event: torch.Event) -> None:
        _check(event, torch.Event)
        torch.Stream.wait_event(self, event)

    def wait_stream(self, stream: torch.Stream) -> None:
        _check(stream, torch.Stream)
        torch.Stream.wait_stream(self, stream)

    def record_event(self, event: torch.Event | None = None) -> torch.Event:
        event = Event() if event is None else event
        _check(event, torch.Event)
        event.record(self)
        return event


class Event(torch.Event):
    """Marks a moment in a stream."""

    # torch.Event's elapsed_time refuses a subclass, so a plain event keeps the time.
    _clock: torch.Event

    def __new__(
        cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> "Event":
        if interprocess:
            raise NotImplementedError("the virtual npu device shares no events between processes")
        new: Any = super().__new__
        event: Event = new(cls, "npu", enable_timing=enable_timing, blocking=blocking)
        event._clock = torch.Event("npu", enable_timing=enable_timing)
        return event

    def __init__(self, enable_timing: object = False, *args: Any, **kwargs: Any) -> None:
        """A subclass may ask for timing here, and not in `__new__`."""
        if enable_timing is True:
            self._clock = torch.Event("npu", enable_timing=True)

    def record(self, stream: torch.Stream | None = None) -> None:
        stream = given_or_current(stream)
        super().record(stream)
        self._clock.record(stream)

    def elapsed_time(self, end_event: torch.Event) -> float:
        return self._clock.elapsed_time(getattr(end_event, "_clock", end_event))


def _numbered(number: int, like: torch.Stream) -> Stream:
    return Stream(stream_id=number, device_index=like.device_index, device_type=like.device_type)


def current_stream(device: Device = None) -> Stream:
    plain = torch.accelerator.current_stream(index_of(device))
    return _numbered(plain.stream_id, plain)


def given_or_current(stream: torch.Stream | None) -> torch.Stream:
    stream = current_stream() if stream is None else stream
    _check(stream, torch.Stream)
    return stream


def default_stream(device: Device = None) -> Stream:
    return _numbered(0, current_stream(device))


def set_stream(stream: torch.Stream | None) -> None:
    """Makes a stream and its device current in this thread. None does nothing."""
    if stream is not None:
        _check(stream, torch.Stream)
        index_of(stream.device)
        torch.accelerator.set_stream(stream)


class stream:
    """Makes a stream and its device current within a `with` block. None does nothing."""

    def __init__(self, stream: torch.Stream | None) -> None:
        if stream is not None:
            _check(stream, torch.Stream)
        self.stream = stream
        self._previous: list[tuple[int, Stream]] = []

    def __enter__(self) -> None:
        if self.stream is not None:
            self._previous.append((current_device(), current_stream(self.stream.device)))
            set_stream(self.stream)

    def __exit__(self, *exception: object) -> None:
        if self.stream is not None:
            device, previous = self._previous.pop()
            set_stream(previous)
            set_device(device)


StreamContext = stream
