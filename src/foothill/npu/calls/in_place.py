"""Lets torch.compile trace a call that returns what it writes, or whose schema hides a write.

The compiler first rewrites a graph so that nothing is written in place. It can do that only to an
operator whose schema marks every write, and whose results alias no argument. So each such call gets
two private forms that meet those terms.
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
    """One writes, and returns only new tensors. The other writes to copies, and returns all."""
    parameters = overload.schema_text.removeprefix(overload.full_name).split(" -> ")[0]
    only_read = re.sub(r"\(\w!\)", "", parameters)
    for name in overload.also_writes:
        parameters = re.sub(rf"Tensor {name}\b", f"Tensor({name}!) {name}", parameters)
    created = ", ".join(["Tensor"] * overload.created_count)

    def write(method: Method, arguments: Arguments) -> Any:
        results = method(arguments)
        return results[len(overload.written) :] if created else None

    def write_to_copies(method: Method, arguments: Arguments) -> list[torch.Tensor]:
        copies = {name: arguments[name].clone() for name in overload.written}
        results = write(method, {**arguments, **copies})
        return [*copies.values(), *(results or ())]

    return (
        _define(overload, "_in_place", f"{parameters} -> ({created})", write),
        _define(overload, "_on_copies", f"{only_read} -> Tensor[]", write_to_copies),
    )


def make_traceable(library: Library, overload: Overload, operator: Any) -> None:
    in_place, on_copies = _private_forms(overload)
    if overload.also_writes:
        # Or else a graph that is not rewritten would lose the call when its results are unused.
        torch.fx.node.has_side_effect(operator)
        torch.fx.node.has_side_effect(operator.overloadpacket)

    def for_the_compiler(mode: Any, _operator: Any, _types: Any, args: Any, kwargs: Any) -> Any:
        """Inductor can turn this form back into a write in place, with no copy of a cache."""
        arguments = overload.bind(args, kwargs)
        with mode:
            return overload.returned(arguments, in_place(arguments))

    def for_torch_func(*args: Any, **kwargs: Any) -> Any:
        arguments = overload.bind(args, kwargs)
        results = on_copies(arguments)
        for name in overload.written:
            arguments[name].copy_(results.pop(0))
        return overload.returned(arguments, results)

    name = f"{overload.namespace}::{overload.full_name}"
    torch.library.register_torch_dispatch(name, FunctionalTensorMode, for_the_compiler, lib=library)
    library.impl(overload.full_name, for_torch_func, "Functionalize")
