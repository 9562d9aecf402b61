"""Only `storage`, which checkpoints name."""

import functools

from .._missing import missing
from . import storage

__all__ = ["storage"]

__getattr__ = functools.partial(missing, __name__)
