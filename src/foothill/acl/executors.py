"""What the first phase hands to the second."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from foothill.acl.arguments import Operand
from foothill.acl.constants import ACL_SUCCESS, ACLNN_SUCCESS
from foothill.acl.runtime import blocks, handles, hazards, regions
from foothill.acl.status import reports
from foothill.core import attributes, products
from foothill.core.errors import AclError, describe, require
from foothill.core.plans import Call
from foothill.core.products import ANY, Product
from foothill.core.tensor import View, on_cpu, overlap

# No kernel needs a workspace. Asking for one exercises the caller's code that provides it.
WORKSPACE_BYTES = 256


Bind: TypeAlias = Callable[[Product, Mapping[str, View]], Call]


class Executor(handles.Resource):
    """Python holds the object itself, and C a handle."""

    kind = "executor"
    ending = "has run already or has been destroyed"

    def __init__(self, operator: str, operands: dict[str, Operand], bind: Bind) -> None:
        self.operator, self.is_repeatable, self.has_ended = operator, False, False
        self._operands, self._bind = operands, functools.partial(bind, products.current() or ANY)
        self._places: list[Any] = []
        self._call: Call | None = None
        self.call()

    def call(self) -> Call:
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


def second_phase(operator: str, workspace: Any, size: Any, executor: Any, stream: Any) -> int:
    require(executor=executor, workspace=workspace, workspaceSize=size)
    with handles.lock:
        found = _find(executor)
        if found.operator != operator:
            raise AclError(f"executor was made for {found.operator}; it cannot run {operator}")
        if (size := attributes.unsigned("workspaceSize", size)) < WORKSPACE_BYTES:
            raise AclError(f"workspaceSize is {size}; the first phase asked for {WORKSPACE_BYTES}")
        side = blocks.DEVICE if regions.is_address(workspace) else None
        room = regions.view("workspace", workspace, size, side, write=True)
        call = found.call()
        reads, writes = list(call.inputs.values()), list(call.given.values())
        used = View(room.spec._replace(shape=(WORKSPACE_BYTES,)), room.address, room.owner)
        for view in reads + writes:
            # Only the caller's thread knows which CUDA stream is current.
            overlap.refuse_overlap(used, view if stream is None else on_cpu(view))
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
