"""The names that programs take from torch_npu's compiled module."""

import functools

from torch import Tensor

from .._missing import missing
from ..npu.graphs import _TaskGroup as _NPUTaskGroupHandle
from ..npu.settings import get_option as _npu_getOption
from ..npu.settings import set_option as _npu_setOption
from . import _distributed_c10d

__all__ = ["_NPUTaskGroupHandle", "_distributed_c10d", "_npu_getOption", "_npu_setOption"]

__getattr__ = functools.partial(missing, __name__)


def _weak_ref_tensor(tensor: Tensor) -> Tensor:
    """Another tensor on the same memory. Unlike a device's, it keeps that memory alive."""
    return tensor.detach()
