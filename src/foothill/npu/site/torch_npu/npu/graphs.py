"""Graphs: capture the device's work once, and replay it on the same memory.

csrc/device/graphs.h records and replays, and backlog.h holds a replay that waits for its update.
"""

import functools
import itertools
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from foothill.core.errors import counted, describe, listing
from foothill.npu.device import launches, native

from .._missing import missing
from . import streams
from .devices import current_device, synchronize

__all__ = [
    "ExternalEvent",
    "NPUGraph",
    "graph",
    "graph_pool_handle",
    "graph_task_group_begin",
    "graph_task_group_end",
    "graph_task_update_begin",
    "graph_task_update_end",
    "is_current_stream_capturing",
]

__getattr__ = functools.partial(missing, "torch.npu.graphs")

Pool = tuple[int, int]

_ERROR_MODES = "global", "thread_local", "relaxed"
_pool_numbers = itertools.count(1)


def is_current_stream_capturing() -> bool:
    return bool(native.functions().is_capturing())


def graph_pool_handle() -> Pool:
    """Graphs that share a pool may use each other's tensors, even after the program drops them."""
    return 0, next(_pool_numbers)


class _Handle:
    """Owns one of the objects of csrc/device/graph_handles.h."""

    def __init__(self, number: int) -> None:
        self.number = number
        weakref.finalize(self, native.functions().release, number).atexit = False

    def act(self, action: str, stream: torch.Stream | None) -> None:
        stream = streams.given_or_current(stream)
        native.operators.act_on_stream(self.number, action, stream.device, stream.stream_id)


class ExternalEvent:
    """A flag that streams set, wait for and clear. Unlike an Event's, a wait may come first."""

    def __init__(self) -> None:
        self._handle = _Handle(native.operators.new_handle(False))

    def record(self, stream: torch.Stream | None = None) -> None:
        self._handle.act("record", stream)

    def wait(self, stream: torch.Stream | None = None) -> None:
        self._handle.act("wait", stream)

    def reset(self, stream: torch.Stream | None = None) -> None:
        self._handle.act("reset", stream)


class _TaskGroup(_Handle):
    def __init__(self) -> None:
        super().__init__(native.operators.new_handle(True))


# By stream: the group that it has begun to capture or to update, and the action that ends that.
_open_groups: dict[torch.Stream, tuple[_TaskGroup, str]] = {}


def _close_group(stream: torch.Stream, action: str, opener: str) -> _TaskGroup:
    if stream not in _open_groups or _open_groups[stream][1] != action:
        raise RuntimeError(f"{opener} has not been called on this stream")
    group, _ = _open_groups.pop(stream)
    group.act(action, stream)
    return group


def graph_task_group_begin(stream: torch.Stream) -> None:
    """During a capture, begins some work that can be replaced later."""
    group = _TaskGroup()
    group.act("begin", stream)
    _open_groups[stream] = group, "end"


def graph_task_group_end(stream: torch.Stream) -> _TaskGroup:
    """Returns the handle that `graph_task_update_begin` takes."""
    return _close_group(stream, "end", "graph_task_group_begin")


def graph_task_update_begin(stream: torch.Stream, handle: _TaskGroup) -> None:
    """Until `graph_task_update_end`, the stream's work does not run, but replaces the group's."""
    if not isinstance(handle, _TaskGroup):
        raise TypeError(f"handle is {describe(handle)}; it must come from graph_task_group_end")
    handle.act("begin update", stream)
    _open_groups[stream] = handle, "end update"


def graph_task_update_end(stream: torch.Stream) -> None:
    _close_group(stream, "end update", "graph_task_update_begin")


class _Updatable:
    """A call of attention that waits, in each replay, until `NPUGraph.update` has been called."""

    def __init__(self, kernel: launches.Deferred, capture: Callable[[], None]) -> None:
        self._kernel, self.is_updated = kernel, ExternalEvent()
        stream = streams.current_stream()
        self.is_updated.wait(stream)
        self.is_updated.reset(stream)
        graph_task_group_begin(stream)
        capture()
        self._group = graph_task_group_end(stream)

    def change(self, values: Mapping[str, Any]) -> None:
        """As on a device, a name that the call was not captured with is ignored."""
        for name in values.keys() & set(self._kernel.updatable or ()):
            for position, tensor in self._kernel.replace(name, values[name]):
                native.operators.replace_operand(self._group.number, position, tensor)


@functools.cache
def _side_stream(purpose: str, device: int) -> torch.Stream:
    return streams.Stream(device)


class NPUGraph:
    """A capture computes nothing. Each replay runs its kernels on the addresses that they had."""

    def __init__(self) -> None:
        self._handle: _Handle | None = None
        self._is_capturing = False
        self._updatables: list[_Updatable] | None = None

    def capture_begin(self, pool: Pool | None = None, capture_error_mode: str = "global") -> None:
        """Captures the current stream. In every mode, only the capturing thread is checked."""
        if capture_error_mode not in _ERROR_MODES:
            raise RuntimeError(
                f"capture_error_mode is {describe(capture_error_mode)}; it must be "
                f"{listing(_ERROR_MODES)}"
            )
        if os.environ.get("TASK_QUEUE_ENABLE") == "2":
            raise RuntimeError("a graph cannot be captured with TASK_QUEUE_ENABLE=2; use 0 or 1")
        if self._handle:
            raise RuntimeError(
                "this graph has been captured already; call reset(), or make another"
            )
        self._pool, self._device = pool or graph_pool_handle(), current_device()
        if not (isinstance(self._pool, tuple) and [*map(type, self._pool)] == [int, int]):
            raise TypeError(f"pool is {describe(pool)}; it must come from graph_pool_handle()")
        self._handle = _Handle(native.operators.begin_capture(self._pool[1]))
        self._is_capturing, self._stream = True, streams.current_stream()

    def capture_end(self) -> None:
        if not (self._handle and self._is_capturing):
            raise RuntimeError("this graph is not being captured; call capture_begin() first")
        if streams.current_stream(self._device) != self._stream:
            raise RuntimeError("a capture must end on the stream where it began")
        handle, self._handle, self._is_capturing = self._handle, None, False
        native.operators.act_on_graph(handle.number, "end")
        self._handle = handle

    def _captured(self, method: str) -> _Handle:
        if not self._handle or self._is_capturing:
            raise RuntimeError(f"{method}() needs a graph whose capture has succeeded")
        return self._handle

    def replay(self) -> None:
        """Returns at once if the graph must wait for an update."""
        native.operators.act_on_graph(self._captured("replay").number, "replay")

    def update(self, cpu_update_input: Sequence[Mapping[str, Any]]) -> None:
        """Changes the arguments of the captured calls of attention, and lets one replay run them.

        It takes a dict for each call, in order, or one for all. It may come before its replay,
        after it, or from another thread.
        """
        self._captured("update")
        if (calls := self._updatables) is None:
            raise RuntimeError("update() needs a graph captured with auto_dispatch_capture=True")
        if not all(isinstance(values, Mapping) for values in cpu_update_input):
            raise TypeError("cpu_update_input must be a list of dicts")
        if len(cpu_update_input) not in (1, len(calls)):
            raise RuntimeError(
                f"update() is given {counted(len(cpu_update_input), 'dict')} for "
                f"{counted(len(calls), 'captured call')}; give one for each, or one for all"
            )
        for call, values in zip(calls, itertools.cycle(cpu_update_input)):
            call.change(values)
        # A replay that fails part of the way must still use up the whole update.
        failures = []
        for call in calls:
            try:
                call.is_updated.record(_side_stream("update", self._device))
            except Exception as failure:
                failures.append(failure)
        if failures:
            raise failures[0]

    def reset(self) -> None:
        """Forgets the capture, and frees the memory that only the graph holds."""
        if self._handle and self._is_capturing:
            native.operators.act_on_graph(self._handle.number, "abandon")
        self._handle, self._is_capturing, self._updatables = None, False, None

    def pool(self) -> Pool:
        self._captured("pool")
        return self._pool


class graph:
    """Captures a `with` block, on `stream` or else on a side stream that all captures share."""

    def __init__(
        self,
        npu_graph: NPUGraph,
        pool: Pool | None = None,
        stream: torch.Stream | None = None,
        auto_dispatch_capture: bool = False,
        capture_error_mode: str = "global",
    ) -> None:
        if not isinstance(npu_graph, NPUGraph):
            raise TypeError(f"npu_graph is {describe(npu_graph)}; it must be an NPUGraph")
        self.npu_graph, self.pool, self.capture_error_mode = npu_graph, pool, capture_error_mode
        self.capture_stream = stream or _side_stream("capture", current_device())
        self._on_stream = streams.stream(self.capture_stream)
        self._is_updatable = auto_dispatch_capture

    def __enter__(self) -> None:
        synchronize()
        self._on_stream.__enter__()
        try:
            self.npu_graph.capture_begin(self.pool, self.capture_error_mode)
        except BaseException:
            self._on_stream.__exit__()
            raise
        if self._is_updatable:
            calls = self.npu_graph._updatables = []
            launches.capture_updatable.set(lambda *call: calls.append(_Updatable(*call)))

    def __exit__(self, error_type: object, *_: object) -> None:
        launches.capture_updatable.set(None)
        try:
            if not error_type:
                self.npu_graph.capture_end()
        finally:
            if self.npu_graph._is_capturing:
                self.npu_graph.reset()
            self._on_stream.__exit__()
