"""How a composite call is declared, and what happens each time that it runs.

    @composite(
        "npu_fast_gelu(Tensor self) -> Tensor",
        rule=_fast_gelu_rule,
        limits=[a2.ranks("self", 0, 8)],
        backward=_fast_gelu_backward,
    )
    def npu_fast_gelu(self: Tensor) -> Tensor:
        ...

Each function names the schema's arguments that it needs, as by_name.py describes. An argument that
none of them names is refused unless it has its default, so none can be ignored by accident.
"""

import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake

from foothill.core.errors import AclError, listing, require
from foothill.npu import limits as product_limits
from foothill.npu.calls import type_numbers
from foothill.npu.calls.a2 import Need
from foothill.npu.calls.by_name import Arguments, ByName
from foothill.npu.calls.rules import Result, type_names
from foothill.npu.device import fused
from foothill.npu.limits import Limit

Function: TypeAlias = Callable[..., Any]
# What a backward returns: a gradient for each differentiable argument, by name.
Gradients: TypeAlias = dict[str, Tensor | None]

# Every declared call, by its name and overload: "npu_swiglu", "npu_grouped_matmul.List".
CALLS: dict[str, "Call"] = {}


def device_is_on() -> bool:
    return torch._C._get_privateuse1_backend_name() == "npu"


class Call:
    """One overload of a torch_npu call.

    Args:
        schema: torch_npu's own schema.
        function: computes the results, and makes the checks that read values. Each result is
            then rounded and reshaped to what the rule gave. Its docstring goes into the manual.
        rule: checks shapes, types and options, and returns a `Result` for each tensor that the
            call creates. It reads no values, so it is also the fake kernel.
        limits: what products need besides, as a2.py describes.
        backward: returns `Gradients`. Besides arguments it may name `grad`, the first result's
            gradient; `results`; and `wanted`, the names of the arguments that need a gradient.
        backward_limits: what they need of a backward pass. These may name `wanted` too.
        on_host: the tensor arguments that belong on the CPU, wherever the others are.
        no_effect: arguments that change no result here. Any value that the rule passes will do.
        may_return_self: whether `self` itself may be the result, though the schema does not say so.
        wrapper: takes the call's function in the torch_npu module, and returns one that does more.
        namespace: where in torch.ops the call lives.
    """

    def __init__(
        self,
        schema: str,
        function: Function,
        *,
        rule: Function,
        limits: Sequence[Need] = (),
        backward: Callable[..., Gradients] | None = None,
        backward_limits: Sequence[Need] = (),
        on_host: Sequence[str] = (),
        no_effect: Sequence[str] = (),
        may_return_self: bool = False,
        wrapper: Callable[[Function], Function] = lambda function: function,
        namespace: str = "npu",
    ) -> None:
        self.schema_text, self.schema = schema, torch._C.parse_schema(schema)
        self.namespace, self.name, self.full_name = (
            namespace,
            self.schema.name,
            schema.split("(")[0],
        )
        self.doc, self.module = inspect.getdoc(function) or "", function.__module__.split(".")[-1]
        self.function, self.rule = ByName(function), ByName(rule)
        self.backward = ByName(backward) if backward else None
        self.limits, self.backward_limits = self._tied(limits), self._tied(backward_limits)
        self.on_host, self.no_effect = on_host, no_effect
        self.may_return_self, self.wrapper = may_return_self, wrapper
        # The places of the results that the backward takes a gradient of.
        self.differentiable: Sequence[int] = (0,)

        declared = self.schema.arguments
        self.names = [each.name for each in declared]
        self.defaults = {e.name: e.default_value for e in declared if e.has_default_value()}
        self.tensor_names = [each.name for each in declared if "Tensor" in str(each.type)]
        self.required = [each.name for each in declared if str(each.type) == "Tensor"]
        self.written = [e.name for e in declared if e.alias_info and e.alias_info.is_write]
        self.returns_written = bool(self.written and self.schema.returns)
        used = {*self.function.names, *self.rule.names, *no_effect}
        self.unimplemented = [name for name in self.names if name not in used]
        CALLS[self.full_name] = self

    def _tied(self, needs: Sequence[Need]) -> list[tuple[Limit, Need]]:
        """Overloads share their limits."""
        sibling = CALLS.get(self.name)
        known = {need: limit for limit, need in sibling.limits} if sibling else {}
        return [(known.get(n) or Limit(self.name, n.text, n.source, n.products), n) for n in needs]

    def bind(self, args: Sequence[Any], kwargs: Arguments) -> dict[str, Any]:
        return {**self.defaults, **dict(zip(self.names, args, strict=False)), **kwargs}

    def tensors(self, arguments: Arguments) -> Iterator[tuple[str, Tensor]]:
        """Every tensor with its argument's name, those in lists too."""
        for name in self.tensor_names:
            value = arguments.get(name)
            for each in value if isinstance(value, list | tuple) else (value,):
                if isinstance(each, Tensor):
                    yield name, each

    def run(self, arguments: Arguments) -> Any:
        """The kernel."""
        device, expected = self._check(arguments)
        self.meet_limits(self.limits, arguments, device)
        steps = functools.partial(self._compute, arguments, expected)
        return fused.run(steps, device, 0 if self.written else _bytes_of(expected))

    def _compute(self, arguments: Arguments, expected: Any) -> Any:
        # Autocast must not change the arithmetic, and no result may be recorded as a view.
        with (
            torch._C._DisableAutocast(),
            torch._C._AutoDispatchBelowADInplaceOrView(),
            torch.no_grad(),
        ):
            results = self.function(arguments)
            if self.may_return_self and results is arguments["self"]:
                return results
            if not self.written:
                return _map_results(_finished, expected, results)
        for name in self.written:
            torch.autograd.graph.increment_version(arguments[name])
        return self.written_results(arguments)

    def fake(self, arguments: Arguments) -> Any:
        """The kernel for meta and fake tensors."""
        device, expected = self._check(arguments)
        self.meet_limits(self.limits, arguments, device)
        if self.written:
            return self.written_results(arguments)
        return _map_results(
            lambda result, _: torch.empty(result.shape, dtype=result.dtype, device=device),
            expected,
            expected,
        )

    def written_results(self, arguments: Arguments) -> Any:
        """What a call that works in place returns."""
        written = tuple(arguments[name] for name in self.written)
        return None if not self.returns_written else written if len(written) > 1 else written[0]

    def _check(self, arguments: Arguments) -> tuple[torch.device, Any]:
        require(**{name: arguments[name] for name in self.required})
        for name in self.unimplemented:
            value, default = arguments[name], self.defaults[name]
            if value is not default and (default is None or value != default):
                raise AclError(f"{self.name}'s {name} is not implemented; leave it as {default!r}")
        device = self.device(arguments)
        for name in self.written:
            _refuse_broadcast(name, arguments[name])
        return device, self.rule(arguments)

    def device(self, arguments: Arguments) -> torch.device:
        """The one device of the call's tensors."""
        first: tuple[str, torch.device] | None = None
        for name, tensor in self.tensors(arguments):
            if tensor.layout != torch.strided or tensor.is_nested:
                raise AclError(f"{name} is sparse or nested; it must be an ordinary tensor")
            if name in self.on_host:
                if not (tensor.is_cpu or tensor.is_meta):
                    raise AclError(f"{name} is on {tensor.device}; it must be on the CPU")
            elif device_is_on() and tensor.device.type not in ("npu", "meta"):
                raise AclError(f"{name} is on {tensor.device}; {self.name} needs an npu tensor")
            elif tensor.device != (first := first or (name, tensor.device))[1]:
                raise AclError(
                    f"{name} is on {tensor.device} and {first[0]} is on {first[1]}; use one device"
                )
        return first[1] if first else torch.device("cpu")

    def meet_limits(
        self,
        limits: Sequence[tuple[Limit, Need]],
        arguments: Arguments,
        device: torch.device,
        place: product_limits.Place | None = None,
    ) -> None:
        on_device = device.type == "npu"
        if not limits or not (product := product_limits.product_in_force(on_device)):
            return
        # A traced graph meets its limits when it runs, so it needs no guard for the product.
        if any(type(each) is not Tensor and is_fake(each) for _, each in self.tensors(arguments)):
            return
        for limit, need in limits:
            if product.name not in limit.products:
                continue
            if not (need.reads_values and device.type == "meta") and not need.holds(arguments):
                names = [
                    n for n in need.holds.names if n in self.names and arguments[n] is not None
                ]
                # A limit that reads a whole group is best explained by the arguments in its text.
                names = names if len(names) <= 4 else [n for n in names if n in need.text] or names
                detail = listing([f"{n} is {_described(arguments[n], n)}" for n in names], "and")
                product_limits.meet(limit, detail, on_device, place)


def composite(schema: str, **parts: Any) -> Callable[[Function], Call]:
    """Declares the function below it as a call. `Call` describes the parts."""
    return lambda function: Call(schema, function, **parts)


def _described(value: object, name: str = "") -> str:
    if name.endswith(("dtype", "dst_type")):
        return type_numbers.described(value)
    if isinstance(value, Tensor):
        strides = "" if value.is_contiguous() else f" with strides {value.stride()}"
        return f"{type_names(value.dtype)} of shape {tuple(value.shape)}{strides}"
    if isinstance(value, list) and value and isinstance(value[0], Tensor):
        return f"[{_described(value[0])}{f', and {len(value) - 1} more' if value[1:] else ''}]"
    return f"a list of {len(value)}" if isinstance(value, list) and len(value) > 8 else repr(value)


def _refuse_broadcast(name: str, tensor: Tensor) -> None:
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    if any(step == 0 and size > 1 for size, step in steps) and tensor.numel():
        raise AclError(f"{name} overlaps itself; a tensor that is written needs memory of its own")


def _map_results(function: Callable[[Result, Any], Tensor], expected: Any, values: Any) -> Any:
    """Applies `function` wherever the rule gave a `Result`. Integers pass through."""
    if isinstance(expected, Result):
        return function(expected, values)
    if isinstance(expected, list | tuple):
        pairs = zip(expected, values, strict=True)
        return type(expected)(_map_results(function, *pair) for pair in pairs)
    return values


def _bytes_of(expected: Any) -> int:
    """The size of all the results that a rule gave."""
    if isinstance(expected, Result):
        return math.prod(expected.shape) * expected.dtype.itemsize
    return sum(map(_bytes_of, expected)) if isinstance(expected, list | tuple) else 0


def _finished(expected: Result, value: Tensor) -> Tensor:
    """The one rounding, into the dense layout that the fake kernel promises."""
    if value.dtype != expected.dtype or value.storage_offset() or not value.is_contiguous():
        value = value.to(expected.dtype, memory_format=torch.contiguous_format, copy=True)
    return value if value.shape == expected.shape else value.view(expected.shape)
