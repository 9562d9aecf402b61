"""Which back end a plan's operands go to."""

import functools
import os

from foothill.backends import Backend, cpu
from foothill.core.errors import AclError
from foothill.core.tensor import Spec


@functools.cache
def _sends_everything_to_triton() -> bool:
    name = os.environ.get("FOOTHILL_BACKEND", "")
    if name.strip().lower() not in ("", "cpu", "triton"):
        raise AclError(f"FOOTHILL_BACKEND is {name!r}; it must be cpu or triton")
    return name.strip().lower() == "triton"


def backend_for(operand: Spec) -> Backend:
    """The back end for a call's first input. The others are on the same device."""
    if operand.is_virtual or (operand.device == "cpu" and not _sends_everything_to_triton()):
        return cpu
    try:
        from foothill.backends import triton
    except ImportError as failure:
        raise AclError(
            f"{operand.name} needs the Triton back end, which failed to load: {failure}"
        ) from failure
    triton.check_device(operand.device)
    return triton
