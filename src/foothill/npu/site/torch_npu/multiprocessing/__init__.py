"""Only `reductions`, which servers patch as they start."""

import functools

from .._missing import missing
from . import reductions

__all__ = ["reductions"]

__getattr__ = functools.partial(missing, __name__)
