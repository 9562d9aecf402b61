"""Runs steps that are one kernel on a device. csrc/device/fused_calls.h says what that changes."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from foothill.npu.device import native

Results = TypeVar("Results")

# Smaller results cost the host little, and are refused when they are charged.
_WORTH_CHECKING_FIRST = 2**20


def run(steps: Callable[[], Results], device: torch.device, result_bytes: int = 0) -> Results:
    """Calls `steps`, and charges an npu device for the tensors that it returns and nothing else.

    If `result_bytes` is known, results that cannot fit are refused before they are computed.
    """
    if device.type != "npu":
        return steps()
    if result_bytes >= _WORTH_CHECKING_FIRST:
        native.operators.check_room(device, result_bytes)
    results: Results = native.functions().run_fused(steps)
    if tensors := [leaf for leaf in tree_leaves(results) if _has_device_memory(leaf)]:
        native.operators.charge_results(tensors)
    return results


def _has_device_memory(value: object) -> bool:
    """Tracers and torch.func pass tensors that only stand for others."""
    return (
        type(value) is Tensor
        and value.device.type == "npu"
        and not torch._C._functorch.is_functorch_wrapped_tensor(value)
        and not torch._is_functional_tensor(value)
    )
