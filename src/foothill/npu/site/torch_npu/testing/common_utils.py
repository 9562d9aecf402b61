"""Test data, and decorators that choose by device."""

import contextlib
import functools
import os
import sys
import unittest
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

from .. import npu
from .._missing import missing

__getattr__ = functools.partial(missing, __name__)

Test = TypeVar("Test", bound=Callable[..., Any])

_FAMILIES = ("Ascend910B", "Ascend910_93", "Ascend950", "Ascend310P")


def get_npu_device() -> str:
    return f"npu:{os.environ.get('SET_NPU_DEVICE') or 0}"


def create_common_tensor(
    item: Sequence[Any], minValue: float, maxValue: float, device: str | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the same uniform values on the CPU and on the device.

    Args:
        item: a NumPy type, an ACL format or -1 for none, and a shape.
        minValue, maxValue: the range of the values.
        device: by default, `get_npu_device()`.
    """
    dtype, acl_format, shape = item[:3]
    on_cpu = torch.from_numpy(np.asarray(np.random.uniform(minValue, maxValue, shape), dtype))
    on_npu = on_cpu.to(device or get_npu_device())
    if acl_format != -1:
        on_npu = sys.modules["torch_npu"].npu_format_cast(on_npu, acl_format)
    return on_cpu, on_npu


@contextlib.contextmanager
def freeze_rng_state() -> Iterator[None]:
    """Afterwards, the CPU's and the current device's generators are as they were."""
    with torch.random.fork_rng([npu.current_device()], device_type="npu"):
        yield


def SupportedDevices(supported_devices: Sequence[str]) -> Callable[[Test], Test]:
    """Skips a test unless the device's family, such as "Ascend910B", is listed."""
    (family,) = filter(npu.get_device_name().startswith, _FAMILIES)
    return unittest.skipUnless(family in supported_devices, f"only for {supported_devices}")


def SkipIfNotGteCANNVersion(base_version: str, module: str = "CANN") -> Callable[[Test], Test]:
    """Never skips, since the virtual device has no CANN version."""
    return lambda test: test
