"""Runs Python steps that are one kernel on a device: a torch_npu call, its backward, or a plain
function. csrc/device/fused_calls.h says what changes for the steps inside.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from foothill.npu.device import native
from foothill.npu.device.launches import Arguments, Kernel, Launch, Use

if TYPE_CHECKING:
    from foothill.core.operator import Operator
    from foothill.core.plans import Call

# Smaller results cost the host little, and are refused when they are charged.
_WORTH_CHECKING_FIRST = 2**20


def run(
    kernel: Kernel,
    arguments: Arguments,
    device: torch.device,
    steps: Callable[[], Any] | None = None,
    result_bytes: int = 0,
) -> Any:
    """Launches the kernel. An npu device is charged for the tensors that it returns, and no others.

    Args:
        steps: a quicker way than `kernel.compute` to compute these arguments now.
        result_bytes: if it is known, results that cannot fit are refused before they are computed.
    """
    steps = steps or (lambda: kernel.compute(arguments))
    if device.type != "npu" or native.functions().is_in_fused_call():
        return steps()
    if result_bytes >= _WORTH_CHECKING_FIRST:
        native.operators.check_room(device, result_bytes)
    launch = Launch(kernel, arguments, device)
    if launch.tensors and not launch.admit():
        return launch.defer() if kernel.placeholders else steps()
    results = native.functions().run_fused(steps)
    launch.finish(results)
    return results


def run_operators(name: str, compute: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """For steps that read no value on the host, so that a graph can capture them one by one."""
    kernel = Kernel(name, lambda arguments: compute(arguments["self"]))
    result: Tensor = run(kernel, {"self": x}, x.device)
    return result


def is_outermost_on_device(array: Any) -> bool:
    """A kernel that a torch_npu call runs is a part of that call."""
    is_on_device = isinstance(array, Tensor) and not array.is_cpu and array.device.type == "npu"
    return is_on_device and not native.functions().is_in_fused_call()


def run_plain_function(
    operator: "type[Operator]",
    prepare: Callable[..., "Call"],
    compute: Callable[..., Any],
    values: Sequence[Any],
) -> Any:
    """`values` are the declared arguments and then `out`. `compute` takes them as one tuple."""

    def placeholders() -> list[Any]:
        from foothill.core.tensor import pytorch  # which may be what is importing PyTorch, and us

        call, meta = prepare(*values), torch.device("meta")
        given = {name: view.owner for name, view in call.given.items()}
        return [
            given[name] if name in given else spec and pytorch.allocator(spec, meta)()
            for name, spec in call.plan.outputs.items()
        ]

    kernel = Kernel(
        f"foothill.{operator.name}",
        lambda arguments: compute(tuple(arguments.values())),
        placeholders,
        {"out": Use.WRITES},
    )
    arguments = dict(zip([*operator.arguments, "out"], values, strict=True))
    return run(kernel, arguments, arguments[operator.data[0]].device)
