"""Lets torch.compile trace a call that returns the tensors that it writes.

The compiler first rewrites a graph so that nothing is written in place, and cannot do that to an
operator whose result aliases an argument. So each such call gets two private forms that have none.
"""

import functools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch._subclasses.functional_tensor import FunctionalTensorMode
from torch.library import Library

from foothill.composite.by_name import Arguments
from foothill.npu.calls.autograd import private_library
from foothill.npu.calls.overload import Overload

Method = Callable[[Arguments], Any]


def _define(overload: Overload, suffix: str, signature: str, kernel: Callable[..., Any]) -> Method:
    """`kernel` takes the call's `run` or its `fake`, and the arguments."""
    name = overload.full_name.replace(".", "_") + suffix

    def taking(method: Method) -> Callable[..., Any]:
        return lambda *args, **kwargs: kernel(method, overload.bind(args, kwargs))

    private_library.define(name + signature)
    private_library.impl(name, taking(overload.run), "CompositeExplicitAutograd")
    torch.library.register_fake(f"foothill_npu::{name}", taking(overload.fake), lib=private_library)
    operator = getattr(torch.ops.foothill_npu, name)
    first, *rest = overload.names  # Python reserves the keyword `self`
    return lambda arguments: operator(arguments[first], **{key: arguments[key] for key in rest})


@functools.cache
def _private_forms(overload: Overload) -> tuple[Method, Method]:
    """One that writes and returns nothing, and one that writes to copies and returns those."""
    parameters = overload.schema_text.removeprefix(overload.full_name).split(" -> ")[0]

    def write(method: Method, arguments: Arguments) -> None:
        method(arguments)

    def write_to_copies(method: Method, arguments: Arguments) -> list[torch.Tensor]:
        copies = {name: arguments[name].clone() for name in overload.written}
        method({**arguments, **copies})
        return list(copies.values())

    only_read = re.sub(r"\(\w!\)", "", parameters)
    return (
        _define(overload, "_returning_nothing", f"{parameters} -> ()", write),
        _define(overload, "_on_copies", f"{only_read} -> Tensor[]", write_to_copies),
    )


def make_traceable(library: Library, overload: Overload) -> None:
    returning_nothing, on_copies = _private_forms(overload)

    def for_the_compiler(mode: Any, _operator: Any, _types: Any, args: Any, kwargs: Any) -> Any:
        """Inductor can turn this form back into a write in place, with no copy of a cache."""
        arguments = overload.bind(args, kwargs)
        with mode:
            returning_nothing(arguments)
        return overload.written_results(arguments)

    def for_torch_func(*args: Any, **kwargs: Any) -> Any:
        arguments = overload.bind(args, kwargs)
        for name, copy in zip(overload.written, on_copies(arguments), strict=True):
            arguments[name].copy_(copy)
        return overload.written_results(arguments)

    name = f"{overload.namespace}::{overload.full_name}"
    torch.library.register_torch_dispatch(name, FunctionalTensorMode, for_the_compiler, lib=library)
    library.impl(overload.full_name, for_torch_func, "Functionalize")
