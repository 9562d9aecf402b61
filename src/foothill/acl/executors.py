"""What the first phase hands to the second."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from foothill._native import acl as native
from foothill.acl.arguments import Operand
from foothill.acl.constants import ACL_SUCCESS, ACLNN_SUCCESS
from foothill.acl.runtime import blocks, handles, hazards, regions
from foothill.acl.runtime.tasks import Task
from foothill.acl.status import reports
from foothill.core import attributes, products
from foothill.core.errors import AclError, describe, require
from foothill.core.products import ANY, Product
from foothill.core.tensor import View, on_cpu, overlap


class CheckedCall(NamedTuple):
    """A call that has passed its checks: a kernel operator's, or a composite's."""

    task: Task
    violates_a_limit: bool  # so a repeat must be judged again, as the mode may have changed


Bind: TypeAlias = Callable[[Product, Mapping[str, View]], CheckedCall]


class Executor(handles.Resource):
    """Python holds the object itself, and C a handle."""

    kind = "executor"
    ending = "has run already or has been destroyed"

    def __init__(
        self, operator: str, operands: dict[str, Operand], bind: Bind, workspace_bytes: int
    ) -> None:
        self.operator, self.is_repeatable, self.has_ended = operator, False, False
        self._operands, self._bind = operands, functools.partial(bind, products.current() or ANY)
        self.workspace_bytes = workspace_bytes
        self._places: list[Any] = []
        self._call: CheckedCall | None = None
        self.call()

    def call(self) -> CheckedCall:
        """Looks at the operands afresh: their memory may have been freed or resized."""
        views = {name: operand.view() for name, operand in self._operands.items()}
        places = [(view.spec, view.address) for view in views.values()]
        if not self._call or places != self._places:
            self._call, self._places = self._bind(views), places
        return self._call

    def end(self) -> None:
        self.has_ended, self._operands, self._call = True, {}, None
        handles.withdraw(self)


def _copy_of_kept(kept: Executor, is_repeatable: bool) -> Executor:
    executor = copy.copy(kept)
    executor.is_repeatable = is_repeatable
    return executor


handles.RESTORERS[native.Kind.executor] = _copy_of_kept


def _find(executor: Any) -> Executor:
    require(executor=executor)
    if type(executor) is int:
        return handles.find("executor", executor, Executor)
    if not isinstance(executor, Executor):
        raise AclError(f"executor is {describe(executor)}; it must come from the first phase")
    if executor.has_ended:
        raise AclError(f"executor {executor.ending}; call the first phase again")
    return executor


def _check_workspace(workspace: Any, size: int, needed: int, operands: list[View]) -> View:
    require(workspace=workspace)
    if size < needed:
        raise AclError(f"workspaceSize is {size}; the first phase asked for {needed}")
    side = blocks.DEVICE if regions.is_address(workspace) else None
    room = regions.view("workspace", workspace, size, side, write=True)
    used = View(room.spec._replace(shape=(needed,)), room.address, room.owner)
    for view in operands:
        overlap.refuse_overlap(used, view)
    return room


def second_phase(operator: str, workspace: Any, size: Any, executor: Any, stream: Any) -> int:
    require(executor=executor, workspaceSize=size)
    with handles.lock:
        found = _find(executor)
        if found.operator != operator:
            raise AclError(f"executor was made for {found.operator}; it cannot run {operator}")
        size, task = attributes.unsigned("workspaceSize", size), found.call().task
        operands = [*task.reads, *task.writes]
        if found.workspace_bytes:
            room = _check_workspace(workspace, size, found.workspace_bytes, operands)
            task = task._replace(workspace=room)
            if found.handle and isinstance(room.owner, blocks.Block):
                native.accept_workspace(found.handle, room.address, size, room.owner.native)
        # Only the caller's thread knows which CUDA stream is current.
        for view in operands if stream is not None else ():
            on_cpu(view)
        finish = hazards.admit(task, stream)
        if not found.is_repeatable:
            found.end()
    finish()
    return ACLNN_SUCCESS


@reports()
def aclSetAclOpExecutorRepeatable(executor: Executor | int) -> int:
    (found := _find(executor)).is_repeatable = True
    native.set_repeatable(found.handle or 0)
    return ACL_SUCCESS


@reports()
def aclDestroyAclOpExecutor(executor: Executor | int) -> int:
    with handles.lock:
        _find(executor).end()
    return ACL_SUCCESS
