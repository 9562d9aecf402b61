"""A second home for some of torch.npu's functions. mmengine finds the device by importing it."""

import functools

from .._missing import missing
from .devices import (
    current_device,
    device,
    device_of,
    get_soc_version,
    is_bf16_supported,
    set_device,
    synchronize,
)
from .memory import ipc_collect
from .streams import current_stream, default_stream, set_stream, stream

__all__ = [
    "current_device",
    "current_stream",
    "default_stream",
    "device",
    "device_of",
    "get_cann_version",
    "get_soc_version",
    "ipc_collect",
    "is_bf16_supported",
    "is_support_inf_nan",
    "set_device",
    "set_stream",
    "stream",
    "synchronize",
]

__getattr__ = functools.partial(missing, "torch.npu.utils")

_FIRST_A2_VERSION = 220


def is_support_inf_nan() -> bool:
    return get_soc_version() >= _FIRST_A2_VERSION


def get_cann_version(module: str = "CANN") -> str:
    """There is no CANN here. Programs parse this, so it is a number, and a recent one."""
    return "9.0.0"
