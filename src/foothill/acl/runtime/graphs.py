"""Captures a stream's work without running it, and launches all of it later, again and again."""

from foothill._native import acl as native
from foothill.acl.constants import ACL_MODEL_RI_CAPTURE_MODE_GLOBAL, ACL_SUCCESS
from foothill.acl.runtime import handles, hazards
from foothill.acl.runtime.queues import Stream
from foothill.acl.runtime.tasks import Task
from foothill.acl.status import reports
from foothill.core import attributes
from foothill.core.errors import AclError


class Graph(handles.Resource):
    kind = "graph"

    def __init__(self, tasks: list[Task]) -> None:
        self._tasks = tasks
        self._plans: native.Graph | None = None

    def launch(self, stream: Stream) -> None:
        """Queues all of its work or none."""
        stream.get_ready()
        if not (self._plans and self._plans.is_clear(stream.native)):
            self._plans = native.Graph([self._checked(task, stream) for task in self._tasks])
        self._plans.launch(stream.native)

    @staticmethod
    def _checked(task: Task, stream: Stream) -> native.Plan:
        try:
            plan = task.plan()
            hazards.refuse_races(task, stream)
        except AclError as refusal:
            raise AclError(f"in the graph's {task.function}, {refusal}") from None
        return plan


def _stream(handle: int | None) -> Stream:
    handles.require_open()
    if handle is None:
        raise AclError("stream is the default one; a graph needs one from aclrtCreateStream")
    return handles.find("stream", handle, Stream)


@reports()
def aclmdlRICaptureBegin(stream: int, mode: int = ACL_MODEL_RI_CAPTURE_MODE_GLOBAL) -> int:
    if attributes.integer("mode", mode) != ACL_MODEL_RI_CAPTURE_MODE_GLOBAL:
        raise AclError(f"mode is {mode}; it must be ACL_MODEL_RI_CAPTURE_MODE_GLOBAL")
    with handles.lock:
        _stream(stream).begin_capture()
    return ACL_SUCCESS


@reports(None)
def aclmdlRICaptureEnd(stream: int) -> tuple[int, int]:
    with handles.lock:
        return handles.publish(Graph(_stream(stream).end_capture())), ACL_SUCCESS


@reports()
def aclmdlRIExecuteAsync(graph: int, stream: int) -> int:
    with hazards.admitting():
        found, queue = handles.find("graph", graph, Graph), _stream(stream)
        found.launch(queue)
    native.run_kernels(queue.native)
    return ACL_SUCCESS


@reports()
def aclmdlRIDestroy(graph: int) -> int:
    """Work that it has queued still runs."""
    handles.take("graph", graph, Graph)
    return ACL_SUCCESS
