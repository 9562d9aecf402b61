"""What the first phase hands to the second."""

import threading
from collections.abc import Callable
from typing import Any, TypeAlias

from foothill import attributes, products, tensor
from foothill.acl.constants import ACLNN_SUCCESS
from foothill.errors import AclError, describe, require
from foothill.ops.call import Call
from foothill.products import Product

# No kernel needs a workspace. Asking for one exercises the caller's code that provides it.
WORKSPACE_BYTES = 256


class Executor:
    """Binds again when it runs, since an array may have been resized between the phases."""

    def __init__(self, operator: str, bind: Callable[[Product], Call]) -> None:
        self.operator, self._bind = operator, bind
        self._product = products.current() or products.ANY
        self._unused = threading.Lock()
        bind(self._product)

    def take(self) -> Call:
        call = self._bind(self._product)
        if not self._unused.acquire(blocking=False):
            raise AclError("executor has run already; call the first phase again")
        return call


FirstPhase: TypeAlias = tuple[int, Executor | None, int]


def first_phase(operator: str, bind: Callable[[Product], Call]) -> FirstPhase:
    return WORKSPACE_BYTES, Executor(operator, bind), ACLNN_SUCCESS


def second_phase(operator: str, workspace: Any, size: Any, executor: Any, stream: Any) -> int:
    require(executor=executor, workspace=workspace, workspaceSize=size)
    if not isinstance(executor, Executor):
        raise AclError(f"executor is {describe(executor)}; it must come from the first phase")
    if executor.operator != operator:
        raise AclError(f"executor was made for {executor.operator}; it cannot run {operator}")
    _check_workspace(workspace, attributes.integer("workspaceSize", size))
    if stream is not None:
        raise AclError(f"stream is {describe(stream)}; it must be None, the default stream")
    executor.take().run()
    return ACLNN_SUCCESS


def _check_workspace(workspace: Any, size: int) -> None:
    if size < WORKSPACE_BYTES:
        raise AclError(f"workspaceSize is {size}; the first phase asked for {WORKSPACE_BYTES}")
    held = tensor.write("workspace", workspace).owner.nbytes
    if held < size:
        raise AclError(f"workspace holds {held} bytes; workspaceSize says {size}")
