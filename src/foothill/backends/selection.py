"""Which back end a plan's operands go to."""

import functools
import importlib
import os
from collections.abc import Iterable
from typing import Any

from foothill.backends import cpu
from foothill.core.dtypes import NUMBER
from foothill.core.errors import AclError
from foothill.core.tensor import Spec


@functools.cache
def _sends_everything_to_triton() -> bool:
    name = os.environ.get("FOOTHILL_BACKEND", "")
    if name.strip().lower() not in ("", "cpu", "triton"):
        raise AclError(f"FOOTHILL_BACKEND is {name!r}; it must be cpu or triton")
    return name.strip().lower() == "triton"


def backend_for(operands: Iterable[Spec | None]) -> Any:
    """An output that is still to be allocated has no device, and a Python number needs none."""
    first, *others = (spec for spec in operands if spec and spec.device and spec.dtype != NUMBER)
    if any(spec.device == "outline" for spec in (first, *others)):
        return cpu  # the plan is made for its checks, and never runs
    for spec in others:
        if spec.device != first.device:
            raise AclError(
                f"{spec.name} is on {spec.device}; it must be on {first.device}, like {first.name}"
            )
    if first.device == "cpu" and not _sends_everything_to_triton():
        return cpu
    try:
        triton = importlib.import_module("foothill.backends.triton")
    except ImportError as failure:
        raise AclError(
            f"{first.name} needs the Triton back end, which failed to load: {failure}"
        ) from failure
    triton.check_device(first.device)
    return triton
