"""What the first phase hands to the second."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from foothill import _native
from foothill.acl.arguments import Operand
from foothill.acl.constants import ACL_SUCCESS, ACLNN_SUCCESS
from foothill.acl.runtime import blocks, handles, hazards, regions
from foothill.acl.status import reports
from foothill.core import attributes, products
from foothill.core.errors import AclError, describe, require
from foothill.core.operator import Launch
from foothill.core.products import ANY, Product
from foothill.core.tensor import View, on_cpu, overlap


class BoundKernel(NamedTuple):
    """A CPU kernel and its operands' addresses, which C++ can launch without Python."""

    launch: _native.Kernel
    addresses: list[int]

    @classmethod
    def of(cls, launch: Launch, views: Sequence[View | None]) -> "BoundKernel":
        assert isinstance(launch.run, _native.Kernel)
        return cls(launch.run, [view.address if view else 0 for view in views])


class Runnable(Protocol):
    """A call that has passed its checks: a kernel operator's, or a composite's."""

    @property
    def inputs(self) -> Mapping[str, View]: ...
    @property
    def given(self) -> Mapping[str, View]: ...  # the outputs
    @property
    def run(self) -> Callable[[], object]: ...


Bind: TypeAlias = Callable[[Product, Mapping[str, View]], Runnable]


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
        self._call: Runnable | None = None
        self.call()

    def call(self) -> Runnable:
        """Looks at the operands afresh: their memory may have been freed or resized."""
        views = {name: operand.view() for name, operand in self._operands.items()}
        places = [(view.spec, view.address) for view in views.values()]
        if not self._call or places != self._places:
            self._call, self._places = self._bind(views), places
        return self._call

    def end(self) -> None:
        self.has_ended, self._operands, self._call = True, {}, None
        handles.withdraw(self)


def _find(executor: Any) -> Executor:
    require(executor=executor)
    if type(executor) is int:
        return handles.find("executor", executor, Executor)
    if not isinstance(executor, Executor):
        raise AclError(f"executor is {describe(executor)}; it must come from the first phase")
    if executor.has_ended:
        raise AclError(f"executor {executor.ending}; call the first phase again")
    return executor


def _check_workspace(workspace: Any, size: int, needed: int, operands: list[View]) -> None:
    require(workspace=workspace)
    if size < needed:
        raise AclError(f"workspaceSize is {size}; the first phase asked for {needed}")
    side = blocks.DEVICE if regions.is_address(workspace) else None
    room = regions.view("workspace", workspace, size, side, write=True)
    used = View(room.spec._replace(shape=(needed,)), room.address, room.owner)
    for view in operands:
        overlap.refuse_overlap(used, view)


def second_phase(operator: str, workspace: Any, size: Any, executor: Any, stream: Any) -> int:
    require(executor=executor, workspaceSize=size)
    with handles.lock:
        found = _find(executor)
        if found.operator != operator:
            raise AclError(f"executor was made for {found.operator}; it cannot run {operator}")
        size, call = attributes.unsigned("workspaceSize", size), found.call()
        reads, writes = list(call.inputs.values()), list(call.given.values())
        if found.workspace_bytes:
            _check_workspace(workspace, size, found.workspace_bytes, reads + writes)
        # Only the caller's thread knows which CUDA stream is current.
        for view in reads + writes if stream is not None else ():
            on_cpu(view)
        finish = hazards.admit(operator, call.run, reads, writes, stream)
        if not found.is_repeatable:
            found.end()
    finish()
    return ACLNN_SUCCESS


@reports()
def aclSetAclOpExecutorRepeatable(executor: Executor | int) -> int:
    _find(executor).is_repeatable = True
    return ACL_SUCCESS


@reports()
def aclDestroyAclOpExecutor(executor: Executor | int) -> int:
    with handles.lock:
        _find(executor).end()
    return ACL_SUCCESS
