"""Sends a plain function's call to the kernel, or through PyTorch's dispatcher if it must.

foothill.torch is imported late, and only here, so that foothill never loads PyTorch itself.
"""

import sys
from collections.abc import Callable
from typing import Any

from foothill.core import tensor
from foothill.core.call import Call
from foothill.core.shortcut import Run, shortcut
from foothill.core.tensor import Array


def entry(name: str, prepare: Callable[..., Call]) -> Run:
    """`name` is that of the function in foothill.torch.dispatch which takes the same arguments."""

    def divert(arguments: Any) -> list[Array] | None:
        if not tensor.needs_dispatcher(arguments):
            return None
        from foothill.torch import dispatch

        return dispatch.eagerly(name, prepare, arguments)

    direct = shortcut(prepare, divert)

    def run(*arguments: Any) -> list[Array]:
        if "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
            from foothill.torch import dispatch

            return dispatch.traced(name, direct, arguments)
        return direct(*arguments)

    return run
