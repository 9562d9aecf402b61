"""Lets the device repeat a torch_npu call without Python. csrc/device/repeats.h says when."""

import torch

from foothill import _native
from foothill.core import products
from foothill.npu.device import native

# The overloads that have been offered before the device started. None once it has.
_waiting: list[str] | None = []


def offer(name: str) -> None:
    """`name` is an overload, with its namespace, whose kernels are foothill's own."""
    keys = "PrivateUse1", "AutogradPrivateUse1"
    if _waiting is not None:
        _waiting.append(name)
    elif not any(torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for key in keys):
        space, _, full_name = name.partition("::")
        call, _, overload = full_name.partition(".")
        native.operators.repeat_calls_of(space, call, overload)


def forbid() -> None:
    """The call that is running must go through Python each time."""
    if _waiting is None:
        native.operators.abandon_recording()


def register() -> None:
    global _waiting
    _native.set_kernel_observer(native.functions().prepare_repeats(products.chosen_in_context))
    names, _waiting = _waiting or [], None
    for name in names:
        offer(name)
