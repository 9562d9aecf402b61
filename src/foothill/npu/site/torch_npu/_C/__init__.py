"""The names that programs take from torch_npu's compiled module."""

import functools

from .._missing import missing
from . import _distributed_c10d

__all__ = ["_distributed_c10d"]

__getattr__ = functools.partial(missing, __name__)
