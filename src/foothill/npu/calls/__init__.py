"""torch_npu's calls, a module for each family. declaration.py says how one is declared."""

import functools
import threading
from typing import Any

import torch
from torch._ops import _OpNamespace

from foothill.npu.calls import (  # noqa: F401 (importing a family declares its calls)
    activations,
    caches,
    formats,
    fusion_attention,
    gating,
    grouped_matmul,
    infer_attention,
    loss,
    norms,
    paged_attention,
    permutation,
    quant_matmul,
    quantization,
    rotary,
    routing,
)
from foothill.npu.calls.declaration import CALLS
from foothill.npu.calls.operators import Operator
from foothill.npu.calls.released_operators import ReleasedCall, ReleasedOperator
from foothill.npu.calls.type_numbers import TYPE_NUMBERS
from foothill.npu.format_tags import Format

NAMES = sorted({call.name for call in CALLS.values()}, key=lambda name: name.lstrip("_"))


_lock = threading.Lock()


def registered() -> dict[str, Operator]:
    """Registers the operators in torch.ops.npu and torch.ops.atb, and returns them by name."""
    with _lock:
        return _register()


@functools.cache
def _register() -> dict[str, Operator]:
    for namespace in (torch.ops.npu, torch.ops.atb):
        if issubclass(type(namespace), _OpNamespace):
            namespace.__class__ = _OpNamespace  # the device's subclass would call this again
    return {
        name: (ReleasedOperator if isinstance(CALLS[name], ReleasedCall) else Operator)(name)
        for name in NAMES
    }


def public_names() -> dict[str, Any]:
    """Registers the operators, and returns each function and constant of the torch_npu module."""
    functions = {name: each.function for name, each in registered().items()}
    aliases = {"fast_gelu": functions["npu_fast_gelu"]}
    return {**functions, **aliases, "Format": Format, **TYPE_NUMBERS}


def missing_name_message(name: str) -> str:
    """For the AttributeError of a torch_npu module."""
    return (
        f"foothill's torch_npu has no {name!r}; `foothill info` lists the calls that it has. To "
        f"supply your own, assign it before its first use: torch_npu.{name} = your_function"
    )
