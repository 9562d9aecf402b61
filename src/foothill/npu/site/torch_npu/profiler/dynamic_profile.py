"""On a device, this lets an operator start the profiler from outside a running job."""

import functools

from .._missing import missing

__getattr__ = functools.partial(missing, __name__)


def step() -> None:
    """Has no effect."""
