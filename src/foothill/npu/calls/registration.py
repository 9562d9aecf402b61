"""Makes each call an operator in torch.ops, and a function of the torch_npu module."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch._compile import _disable_dynamo
from torch.library import Library

from foothill.composite.by_name import Arguments
from foothill.composite.declaration import Function
from foothill.core.errors import AclError
from foothill.npu.calls import autograd, in_place, sharded
from foothill.npu.calls.keywords import Keywords
from foothill.npu.calls.overload import OVERLOADS, Overload
from foothill.npu.calls.packets import packet_of, unmocked
from foothill.npu.device import repeats
from foothill.torch.tracing import refusals_break_the_graph

_defining = threading.Lock()
_has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key

# foothill registers one kernel for all back ends. A suite's stub has one of these keys instead.
_ALL_BACK_ENDS = "CompositeExplicitAutograd"
_BACK_ENDS = "CPU", "CUDA", "CompositeImplicitAutograd"


class Deferred:
    """Stands for an operator that is defined only when it is first used."""

    def __init__(self, find: Callable[[], Any], call: Function | None = None) -> None:
        """`find` returns the operator. `call` replaces it for `out=[...]`, which no schema has."""
        self._find, self._call = find, call

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return (self._call if self._call and "out" in kwargs else self._find())(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._find()

    def __hash__(self) -> int:
        return hash(self._find())

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_find")(), name)


class TorchNpuCall:
    """One name of torch_npu, with all of its overloads.

    `function` is the call as the torch_npu module offers it. It defines the operator if need be.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.overloads = [overload for overload in OVERLOADS.values() if overload.name == name]
        first = self.overloads[0]
        self.qualified_name = f"{first.namespace}::{name}"
        self._library: Library | None = None
        self._packet: Any = None  # set once foothill has defined the operator
        self._has_stub = False  # whether a suite's kernel took the place of foothill's
        self._awaits_dtensor = first.composite.takes_dtensors

        keywords = Keywords(self.overloads)
        self.function = first.wrapper(self._make_function(keywords))
        self.function.__name__ = self.function.__qualname__ = name
        self.function.__doc__ = f"{first.schema_text}\n\n{first.composite.doc}"
        # Programs write torch_npu.NAME.default, for instance to find the call in a traced graph.
        vars(self.function).update(
            {overload.key: self._deferred(overload.key) for overload in self.overloads},
            overloads=lambda: self.packet().overloads(),
            __signature__=keywords.signature(),
        )

    def _deferred(self, key: str) -> Deferred:
        return Deferred(
            lambda: getattr(self.packet(), key), self.function if key == "out" else None
        )

    def is_defined(self) -> bool:
        return bool(torch._C._jit_get_schemas_for_operator(self.qualified_name))

    def is_stubbed(self) -> bool:
        """Whether a test suite has defined the operator itself, or given it a kernel."""
        if not self._library:
            return self.is_defined()
        return self._has_stub or any(_has_kernel(self.qualified_name, key) for key in _BACK_ENDS)

    def packet(self) -> Any:
        """The operator. foothill defines it, unless someone else has."""
        if self._packet is None:
            with _defining:
                if not self.is_defined():
                    self._define()
        # A suite may delete its own definition and make another, so that is never cached.
        return packet_of(self.overloads[0]) if self._packet is None else self._packet

    def _define(self) -> None:
        self._library = library = Library(self.overloads[0].namespace, "FRAGMENT")
        with unmocked(self.overloads[0]):
            for overload in self.overloads:
                library.define(overload.schema_text, tags=[torch.Tag.pt2_compliant_tag])
            self._has_stub = _has_kernel(self.qualified_name, _ALL_BACK_ENDS)
            packet = packet_of(self.overloads[0])
            for overload in self.overloads:
                _implement(library, overload, operator := getattr(packet, overload.key))
                if overload.key != "out":
                    setattr(self.function, overload.key, operator)
        self._packet = packet
        self._serve_dtensors()

    def _serve_dtensors(self) -> None:
        """Inference mode skips the autograd kernel, so there a DTensor needs a rule of its own."""
        if self._awaits_dtensor and self._library and (dtensor := sharded.dtensor_class()):
            self._awaits_dtensor, overload = False, self.overloads[0]

            def rule(_class: Any, _operator: Any, _types: Any, args: Any, kwargs: Any) -> Any:
                return sharded.run(overload, overload.bind(args, kwargs))

            name = self.qualified_name
            torch.library.register_torch_dispatch(name, dtensor, rule, lib=self._library)

    def _make_function(self, keywords: Keywords) -> Function:
        """torch.compile traces the function that this returns, down to the one operator."""

        def function(*args: Any, **kwargs: Any) -> Any:
            args = keywords.translate(args, kwargs)
            if torch.compiler.is_compiling():
                return self.packet()(*args, **kwargs)
            self._serve_dtensors()
            try:
                return self.packet()(*args, **kwargs)
            except RuntimeError as error:
                if self._library and (message := keywords.explain(error, kwargs)):
                    raise AclError(message) from None
                raise

        return function


def _implement(library: Library, overload: Overload, operator: Any) -> None:
    def bound(method: Callable[[Arguments], Any]) -> Function:
        return lambda *args, **kwargs: method(overload.bind(args, kwargs))

    def below_autograd(args: Any, kwargs: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*args, **kwargs)

    def autograd_kernel(*args: Any, **kwargs: Any) -> Any:
        values = [*args, *kwargs.values()]
        if sharded.applies(overload, values):
            with refusals_break_the_graph():
                return sharded.run(overload, overload.bind(args, kwargs))
        if not autograd.needs_gradient(values):
            return below_autograd(args, kwargs)
        run = functools.partial(below_autograd, args, kwargs)
        return autograd.record(overload, overload.bind(args, kwargs), run)

    # A key takes only one kernel, so one that a test suite has registered already stays.
    name = f"{overload.namespace}::{overload.full_name}"
    if _has_kernel(name, "CompositeImplicitAutograd"):  # which stands for every other key
        return
    kernels = {_ALL_BACK_ENDS: bound(overload.run), "Autograd": autograd_kernel}
    free_keys = [key for key in kernels if not _has_kernel(name, key)]
    for key in free_keys:
        # Or else torch.compile, after a graph break, would compile the kernel's own steps.
        library.impl(overload.full_name, _disable_dynamo(kernels[key]), key)
    if len(free_keys) == len(kernels) and overload.may_repeat:
        repeats.offer(name)
    torch.library.register_fake(name, refusals_break_the_graph()(bound(overload.fake)), lib=library)
    if overload.returns_written or overload.also_writes:
        in_place.make_traceable(library, overload, operator)
