"""Streams and events. A stream of None is the default one, whose work is done at once."""

import time
from dataclasses import dataclass, field

from foothill.acl.constants import ACL_SUCCESS
from foothill.acl.runtime import handles, queues
from foothill.acl.runtime.queues import Clock, Stream
from foothill.acl.status import reports
from foothill.core.errors import AclError


@dataclass
class _Record:
    clock: Clock = field(default_factory=dict)
    seconds: float = 0

    def stamp(self) -> None:
        self.seconds = time.perf_counter()


class Event(handles.Resource):
    kind = "event"
    record: _Record | None = None


def _find(stream: int | None) -> Stream | None:
    handles.require_open()
    return None if stream is None else handles.find("stream", stream, Stream)


@reports(None)
def aclrtCreateStream() -> tuple[int, int]:
    with handles.lock:
        handles.require_open()
        return handles.publish(Stream()), ACL_SUCCESS


@reports()
def aclrtSynchronizeStream(stream: int | None) -> int:
    if queue := _find(stream):
        queue.refuse_if_capturing()
        queues.synchronise(queue.now())
    return ACL_SUCCESS


@reports()
def aclrtDestroyStream(stream: int) -> int:
    """Synchronises first. The stream is gone even if that reports a failure."""
    queue = handles.find("stream", stream, Stream)
    queue.refuse_if_capturing()
    if not queue.is_inherited():
        queues.wait_interruptibly(queue.now())
    handles.take("stream", stream, Stream).end_thread()
    queues.settle(queue.now())
    return ACL_SUCCESS


@reports(None)
def aclrtCreateEvent() -> tuple[int, int]:
    return handles.publish(Event()), ACL_SUCCESS


@reports()
def aclrtRecordEvent(event: int, stream: int | None) -> int:
    with handles.lock:
        found, queue = handles.find("event", event, Event), _find(stream)
        record = _Record()
        if queue:
            queue.submit("aclrtRecordEvent", record.stamp)
            record.clock = queue.now()
        else:
            record.stamp()
        found.record = record
    return ACL_SUCCESS


@reports()
def aclrtStreamWaitEvent(stream: int | None, event: int) -> int:
    """Waits for the event's latest record, if it has one."""
    with handles.lock:
        queue, record = _find(stream), handles.find("event", event, Event).record
        if queue:
            queue.refuse_if_capturing()
        if record and queue:
            queue.follow(record.clock)
    if record and not queue:
        queues.synchronise(record.clock)
    return ACL_SUCCESS


@reports()
def aclrtSynchronizeEvent(event: int) -> int:
    if record := handles.find("event", event, Event).record:
        queues.synchronise(record.clock)
    return ACL_SUCCESS


def _seconds(name: str, event: int) -> float:
    record = handles.find(name, event, Event).record
    if not record:
        raise AclError(f"{name} has never been recorded; call aclrtRecordEvent first")
    if any(stream.synchronised < ticket for stream, ticket in record.clock.items()):
        raise AclError(f"{name} has not been synchronised; synchronise it or its stream first")
    return record.seconds


@reports(0.0)
def aclrtEventElapsedTime(start: int, end: int) -> tuple[float, int]:
    """In milliseconds."""
    began = _seconds("start", start)
    return 1000 * (_seconds("end", end) - began), ACL_SUCCESS


@reports()
def aclrtDestroyEvent(event: int) -> int:
    handles.take("event", event, Event)
    return ACL_SUCCESS
