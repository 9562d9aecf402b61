"""Tensors reach other processes through foothill.npu.device.sharing, and not through this."""

import functools
from typing import Any, NoReturn

from .._missing import missing

__getattr__ = functools.partial(missing, __name__)


def rebuild_npu_tensor(*args: Any, **kwargs: Any) -> NoReturn:
    """Programs wrap this, so it must exist. Its arguments describe a real device's memory."""
    raise NotImplementedError(
        "the virtual npu device has no handles for rebuild_npu_tensor; to share a tensor, put it "
        "in a torch.multiprocessing queue"
    )
