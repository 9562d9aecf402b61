"""Runs Python steps that are one kernel on a device: a torch_npu call, its backward, or a plain
function. csrc/device/fused_calls.h says what changes for the steps inside.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from foothill.npu.device import native
from foothill.npu.device.launches import Arguments, Kernel, Launch, Use

if TYPE_CHECKING:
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


def run_operators(name: str, compute: Callable[[Tensor], Any], x: Tensor) -> Any:
    """For steps that read no value on the host, so that a graph can capture them one by one."""
    return run(Kernel(name, lambda arguments: compute(arguments["self"])), {"self": x}, x.device)


def run_plain_function(
    prepare: Callable[..., "Call"], values: tuple[Any, ...], call: "Call"
) -> Any:
    """`call` is what `prepare` has made of `values`, the declared arguments and then `out`."""

    def placeholders() -> list[Any]:
        from foothill.core.tensor import pytorch  # which may be what is importing PyTorch, and us

        given = {name: view.owner for name, view in call.given.items()}
        return [
            given[name]
            if name in given
            else spec and pytorch.allocator(spec, torch.device("meta"))()
            for name, spec in call.plan.outputs.items()
        ]

    operator = call.plan.call
    kernel = Kernel(
        f"foothill.{operator.name}",
        lambda arguments: prepare(*arguments.values()).run(),
        placeholders,
        {"out": Use.WRITES},
    )
    arguments = dict(zip([*operator.arguments, "out"], values, strict=False))
    return run(kernel, arguments, call.like.device, call.run)
