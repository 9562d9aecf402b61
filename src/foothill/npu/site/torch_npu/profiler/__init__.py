"""torch_npu's profiler, over PyTorch's. The device's work runs on the CPU, and is traced there."""

import functools
import os
from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any

import torch
from torch.profiler import ProfilerAction

from .._missing import missing
from . import dynamic_profile

__all__ = [
    "AiCMetrics",
    "ExportType",
    "ProfilerAction",
    "ProfilerActivity",
    "ProfilerLevel",
    "_ExperimentalConfig",
    "dynamic_profile",
    "profile",
    "schedule",
    "tensorboard_trace_handler",
]

__getattr__ = functools.partial(missing, __name__)

ProfilerActivity = Enum("ProfilerActivity", ["CPU", "NPU"])
ProfilerLevel = Enum("ProfilerLevel", ["Level0", "Level1", "Level2", "Level_none"])
ExportType = Enum("ExportType", ["Text", "Db"])
AiCMetrics = Enum(
    "AiCMetrics",
    "AiCoreNone PipeUtilization ArithmeticUtilization Memory MemoryL0 MemoryUB "
    "ResourceConflictRatio L2Cache MemoryAccess",
)


class _ExperimentalConfig:
    """Has no effect: it chooses among a device's hardware counters."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass


class profile(torch.profiler.profile):
    """Takes the keywords of torch.profiler.profile. Either activity traces every operator."""

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        experimental_config: _ExperimentalConfig | None = None,
        **options: Any,
    ) -> None:
        for activity in activities or ():
            if not isinstance(activity, ProfilerActivity | torch.profiler.ProfilerActivity):
                raise TypeError(
                    f"activities holds {activity!r}; it takes ProfilerActivity.CPU and NPU"
                )
        super().__init__(activities=[torch.profiler.ProfilerActivity.CPU], **options)


def schedule(
    wait: int,
    active: int,
    warmup: int = 0,
    repeat: int = 0,
    skip_first: int = 0,
    skip_first_wait: int = 0,
) -> Callable[[int], ProfilerAction]:
    return torch.profiler.schedule(
        wait=wait,
        warmup=warmup,
        active=active,
        repeat=repeat,
        skip_first=skip_first,
        skip_first_wait=skip_first_wait,
    )


def tensorboard_trace_handler(
    dir_name: str | None = None,
    worker_name: str | None = None,
    analyse_flag: bool = True,
    async_mode: bool = False,
) -> Callable[[profile], None]:
    """Writes each trace as JSON. It needs no analysis afterwards, so the flags have no effect."""
    handler: Callable[[profile], None] = torch.profiler.tensorboard_trace_handler(
        dir_name or os.getcwd(), worker_name
    )
    return handler
