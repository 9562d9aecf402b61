"""Calls on DTensors. The kernel operators divide the work between the ranks themselves."""

import sys
from typing import Any

import torch
from torch import Tensor

from foothill.composite.by_name import Arguments
from foothill.npu.calls import autograd
from foothill.npu.calls.overload import Overload


def dtensor_class() -> type | None:
    """None until the program has imported DTensor. Importing it here would take a second."""
    return getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", None)


def applies(overload: Overload, values: list[Any]) -> bool:
    if not overload.composite.takes_dtensors or not (dtensor := dtensor_class()):
        return False
    return any(isinstance(value, dtensor) for value in values)


def run(overload: Overload, arguments: Arguments) -> Any:
    """The checks read global shapes and not local shards, so every rank gives the same verdict."""
    overload.check(arguments)

    def compute() -> Any:
        with torch._C._DisableAutocast():
            return overload.composite.formula(arguments)

    if not autograd.needs_gradient(list(arguments.values())):
        return compute()
    if not overload.composite.backward:
        return autograd.record(overload, arguments, torch.no_grad()(compute))
    # The kernel operator's own gradient keeps each shard on its rank.
    first, *others = compute()
    return first, *map(Tensor.detach, others)
