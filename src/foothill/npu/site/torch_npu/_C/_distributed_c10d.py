"""The class of the hccl back end."""

import functools

from foothill.npu.device.hccl import ProcessGroupHCCL

from .._missing import missing

__all__ = ["ProcessGroupHCCL"]

__getattr__ = functools.partial(missing, __name__)
