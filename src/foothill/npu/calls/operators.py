"""Makes each declared call an operator in torch.ops, and a function of the torch_npu module."""

import contextlib
import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch._compile import _disable_dynamo
from torch._ops import OpOverloadPacket, _OpNamespace
from torch.library import Library

from foothill.core.errors import AclError
from foothill.npu.calls import in_place
from foothill.npu.calls.autograd import run_with_autograd
from foothill.npu.calls.by_name import Arguments
from foothill.npu.calls.declaration import CALLS, Call, Function
from foothill.torch.tracing import refusals_break_the_graph


def renamed_input(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """Newer releases of torch_npu call the first argument `input`, where the schema says `self`.

    Moves it from `kwargs`, under either name, to the positional arguments that it returns.
    """
    if "input" in kwargs and (args or "self" in kwargs):
        raise AclError("input and self are both given; they are two names for one argument")
    if args or not ("input" in kwargs or "self" in kwargs):
        return args
    return (kwargs.pop("input" if "input" in kwargs else "self"),)


def _spread_out(kwargs: dict[str, Any], names: Sequence[str]) -> None:
    """Replaces `out=[...]` with the arguments that a schema has in its place."""
    if names and (out := kwargs.pop("out", None)) is not None:
        if not isinstance(out, (list, tuple)) or len(out) != len(names):
            raise AclError(f"out must be a list of tensors: [{', '.join(names)}]")
        kwargs.update({each: out[index] for index, each in enumerate(names)})


def _with_out_by_position(args: Any, kwargs: dict[str, Any], names: Sequence[str]) -> Any:
    """PyTorch 2.7's compiler takes any keyword named `out` for the place of the result."""
    for name in names[len(args) :]:
        if "out" not in kwargs or name not in kwargs:
            break
        args = (*args, kwargs.pop(name))
    return args


def _read_lengths(kwargs: dict[str, Any], names: Sequence[str]) -> None:
    """PyTorch would read any tensor as a list. A device's call takes only a vector on the CPU."""
    for name in names:
        if isinstance(lengths := kwargs.get(name), torch.Tensor):
            if not lengths.is_cpu or lengths.ndim != 1:
                raise AclError(
                    f"{name} is on {lengths.device}, with shape {tuple(lengths.shape)}; it must be "
                    "a list, or a CPU tensor of one dimension"
                )
            kwargs[name] = lengths.tolist()


class _OutOverload:
    """A function's `.out`. It takes `out=[...]` as the function does, and equals the overload."""

    def __init__(self, overload: Any, function: Function) -> None:
        self._overload, self._function = overload, function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return (self._function if "out" in kwargs else self._overload)(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._overload

    def __hash__(self) -> int:
        return hash(self._overload)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_overload"), name)


@contextlib.contextmanager
def _unmocked(call: Call) -> Iterator[None]:
    """A suite may have mocked torch.ops.npu, or this name in it, and torch.library reads both."""
    namespace = getattr(torch.ops, call.namespace)
    attribute = vars(namespace).get(call.name)
    if not (isinstance(namespace, _OpNamespace) and isinstance(attribute, OpOverloadPacket | None)):
        setattr(torch.ops, call.namespace, _OpNamespace(call.namespace))
    try:
        yield
    finally:
        setattr(torch.ops, call.namespace, namespace)


def packet(call: Call) -> Any:
    """The operator that has the call's name, whatever is mocked."""
    with _unmocked(call):
        return getattr(getattr(torch.ops, call.namespace), call.name)


class Operator:
    """One name in torch.ops, with all of its overloads. It is defined unless someone has already.

    `function` is the same call as the torch_npu module offers it.
    """

    def __init__(self, name: str) -> None:
        self.overloads = [call for call in CALLS.values() if call.name == name]
        self.call = self.overloads[0]
        self.qualified_name = f"{self.call.namespace}::{name}"
        self.library: Library | None = None
        self.packet: Any = None
        self.function = self.call.wrapper(self.make_function())
        self.function.__name__ = self.function.__qualname__ = name
        self.function.__doc__ = f"{self.call.schema_text}\n\n{self.call.doc}"
        if not torch._C._jit_get_schemas_for_operator(self.qualified_name):
            self._define()
        self.look_up()

    def _define(self) -> None:
        self.library = Library(self.call.namespace, "FRAGMENT")
        with _unmocked(self.call):
            for call in self.overloads:
                self.library.define(call.schema_text, tags=[torch.Tag.pt2_compliant_tag])
            self.packet = packet(self.call)
            for call in self.overloads:
                self.implement(self.library, call)

    def look_up(self) -> None:
        """Gives `function` the overloads of the operator that has this name now."""
        self.packet = self.packet if self.library else packet(self.call)
        # Graph passes compare a node's target with an overload of the function.
        overloads = {each: getattr(self.packet, each) for each in self.packet.overloads()}
        if "out" in overloads:
            overloads["out"] = _OutOverload(overloads["out"], self.function)
        vars(self.function).update(overloads, overloads=lambda: list(overloads))

    def implement(self, library: Library, call: Call) -> None:
        overload = getattr(self.packet, call.schema.overload_name or "default")

        def taking_a_schemas_arguments(method: Callable[[Arguments], Any]) -> Function:
            return lambda *args, **kwargs: method(call.bind(args, kwargs))

        def autograd_kernel(*args: Any, **kwargs: Any) -> Any:
            return self.run_with_autograd(call, overload, args, kwargs)

        name, fake = (
            call.full_name,
            refusals_break_the_graph()(taking_a_schemas_arguments(call.fake)),
        )
        kernel = taking_a_schemas_arguments(call.run)
        # After a graph break, torch.compile would go on to compile the insides of a kernel.
        library.impl(name, _disable_dynamo(kernel), "CompositeExplicitAutograd")
        library.impl(name, _disable_dynamo(autograd_kernel), "Autograd")
        torch.library.register_fake(f"{call.namespace}::{name}", fake, lib=library)
        if call.returns_written:
            in_place.make_traceable(library, call)

    def run_with_autograd(self, call: Call, overload: Any, args: Any, kwargs: Arguments) -> Any:
        return run_with_autograd(call, overload, args, kwargs)

    def make_function(self) -> Function:
        """torch.compile traces the function that this returns, down to the one operator."""
        name, names, takes_self = self.call.name, self.call.names, self.call.names[0] == "self"
        out_names = [
            n for c in self.overloads if c.schema.overload_name == "out" for n in c.written
        ]
        length_names = re.findall(r"SymInt\[\]\?? (\w+)", self.call.schema_text)

        def function(*args: Any, **kwargs: Any) -> Any:
            if takes_self:
                args = renamed_input(args, kwargs)
            _spread_out(kwargs, out_names)
            _read_lengths(kwargs, length_names)
            if self.library is None:  # a suite's own operator, which may come and go
                return packet(self.call)(*args, **kwargs)
            if torch.compiler.is_compiling():
                args = _with_out_by_position(args, kwargs, names)
                return self.packet(*args, **kwargs)
            try:
                return self.packet(*args, **kwargs)
            except RuntimeError as error:
                if misspelt := self._misspelt(kwargs):
                    raise AclError(misspelt) from None
                if type(error) is RuntimeError and f"{name}()" in str(error):
                    raise AclError(_without_schemas(str(error))) from None
                raise

        return function

    def _misspelt(self, keywords: Iterable[str]) -> str | None:
        """PyTorch's own complaint would be about the argument that the keyword was meant for."""
        names = [name for call in self.overloads for name in call.names]
        for keyword in keywords:
            if keyword not in names:
                nearest = difflib.get_close_matches(keyword, names, n=1)
                hint = f"; did you mean {nearest[0]}?" if nearest else ""
                return f"{self.call.name} has no argument named {keyword}{hint}"
        return None

    def withdraw(self) -> None:
        """Frees the name for a suite's own definition."""
        if self.library:
            with _unmocked(self.call):
                self.library._destroy()
            self.library = None
            for each in self.overloads:
                vars(self.function).pop(each.schema.overload_name or "default")


def _without_schemas(message: str) -> str:
    """The lines of PyTorch's complaint about a schema that say which argument does not fit."""
    lines = [line.split(" Declaration:")[0] for line in message.splitlines() if "() " in line]
    return " Or: ".join(dict.fromkeys(lines))
