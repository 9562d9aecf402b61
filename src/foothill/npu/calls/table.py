"""Every call and constant of the torch_npu module. Importing this defines no operator."""

from typing import Any

from foothill.composite.type_numbers import TYPE_NUMBERS
from foothill.npu import schemas  # noqa: F401 (importing it declares the overloads)
from foothill.npu.calls.overload import OVERLOADS
from foothill.npu.calls.registration import TorchNpuCall
from foothill.npu.format_tags import Format

NAMES = sorted({overload.name for overload in OVERLOADS.values()}, key=lambda n: n.lstrip("_"))
CALLS = {name: TorchNpuCall(name) for name in NAMES}

FUNCTIONS = {name: call.function for name, call in CALLS.items()}
FUNCTIONS["fast_gelu"] = FUNCTIONS["npu_fast_gelu"]
CONSTANTS: dict[str, Any] = {"Format": Format, **TYPE_NUMBERS}

# What the modules torch_npu.atb and torch_npu hold. No name is in both.
IN_ATB = {"npu_ring_mla": FUNCTIONS["npu_ring_mla"]}
IN_TORCH_NPU = {
    name: value for name, value in (FUNCTIONS | CONSTANTS).items() if name not in IN_ATB
}


def define_operators() -> None:
    """Puts each call in torch.ops.npu or torch.ops.atb, unless its name is taken."""
    for call in CALLS.values():
        call.packet()


def missing_name_message(name: str) -> str:
    """For the AttributeError of a torch_npu module."""
    if name in IN_ATB:
        return f"torch_npu has no {name!r}; it is torch_npu.atb.{name}"
    return (
        f"foothill's torch_npu has no {name!r}; `foothill info` lists the calls that it has. To "
        f"supply your own, assign it before its first use: torch_npu.{name} = your_function"
    )
