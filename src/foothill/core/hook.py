"""The ways from a plain function to PyTorch's dispatcher, and to the virtual device.

foothill.torch is imported late, and only here, so that foothill never loads PyTorch itself.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Device(NamedTuple):
    """Shows a plain function's kernel to the virtual device, and asks it whether values changed."""

    must_see: Callable[[Any], bool]  # takes the first array
    run: Callable[..., Any]
    stamp_of: Callable[[Any], int]  # see csrc/device/value_stamp.h


# Set when the device starts.
device: Device | None = None


def is_being_compiled() -> bool:
    """Whether torch.compile is reading this code, in place of running it."""
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def never_compiled(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """After a graph break torch.compile tries each inner function, even one that has addresses."""

    @functools.wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if is_being_compiled():
            result: Result = sys.modules["torch"].compiler.disable(function)(*args, **kwargs)
            return result
        return function(*args, **kwargs)

    return wrapper


def through_dispatcher(operator: Any, arguments: Sequence[Any]) -> list[Any]:
    from foothill.torch import dispatch

    return dispatch.call(operator, arguments)
