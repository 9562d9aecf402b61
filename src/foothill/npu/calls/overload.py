"""One schema of a torch_npu call, joined to its composite, and what happens when it is called."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake

from foothill.composite.by_name import Arguments
from foothill.composite.declaration import Composite, Function, map_results, violations
from foothill.composite.limits import ArgumentLimit
from foothill.composite.rules import TensorMeta
from foothill.core import limits
from foothill.core.errors import AclError, require
from foothill.core.modules import declaring_module
from foothill.core.violations import Place
from foothill.npu.device import fused, repeats
from foothill.npu.device.launches import Kernel, Use

# Every declared overload, by its full name: "npu_swiglu", "npu_grouped_matmul.List".
OVERLOADS: dict[str, "Overload"] = {}


def device_is_on() -> bool:
    return torch._C._get_privateuse1_backend_name() == "npu"


class Overload:
    """Creating one declares it.

    Args:
        schema: torch_npu's own. An argument that the composite does not name, and that is not in
            `no_effect`, is refused unless it has its default.
        composite: what it computes.
        on_host: the tensor arguments that belong on the CPU, wherever the others are.
        no_effect: arguments that change no result here. Any value that the rule passes will do.
        also_writes: the tensors that it writes, although the schema does not mark them. If it has
            results, these come first, and then the composite's.
        by_index: the tensors of which it touches only a part, such as a cache's chosen slots.
        reads_no_values: whether it needs only its tensors' shapes and formats.
        is_updatable: whether NPUGraph.update can change its arguments.
        limits: those that only this door has, as they concern a tensor's format.
        wrapper: takes the call's function in the torch_npu module, and returns one that does more.
        namespace: where in torch.ops the call lives.
    """

    def __init__(
        self,
        schema: str,
        composite: Composite,
        *,
        on_host: Sequence[str] = (),
        no_effect: Sequence[str] = (),
        also_writes: Sequence[str] = (),
        by_index: Sequence[str] = (),
        reads_no_values: bool = False,
        is_updatable: bool = False,
        limits: Sequence[ArgumentLimit] = (),
        wrapper: Callable[[Function], Function] = lambda function: function,
        namespace: str = "npu",
    ) -> None:
        self.schema_text, self.schema = schema, torch._C.parse_schema(schema)
        self.name, self.full_name = self.schema.name, schema.partition("(")[0]
        self.key = self.schema.overload_name or "default"  # as in torch.ops.npu.NAME.default
        self.composite, self.on_host, self.no_effect = composite, on_host, no_effect
        self.wrapper, self.namespace = wrapper, namespace
        self.limits = [*composite.limits, *limits]
        self._limits_on_formats = limits
        self.may_repeat = not self._limits_on_formats  # the key of a repeated call has no formats
        self._limits_on_shapes = [limit for limit in composite.limits if not limit.reads_values]
        self._limits_on_values = [limit for limit in self.limits if limit.reads_values]
        self.module = declaring_module("foothill.npu.schemas")

        declared = self.schema.arguments
        self.names = [arg.name for arg in declared]
        self.defaults = {arg.name: arg.default_value for arg in declared if arg.has_default_value()}
        self.tensor_names = [arg.name for arg in declared if "Tensor" in str(arg.type)]
        self.required = [arg.name for arg in declared if str(arg.type) == "Tensor"]
        self._scalars = [arg.name for arg in declared if str(arg.type) == "number"]
        marked = [arg.name for arg in declared if arg.alias_info and arg.alias_info.is_write]
        self.also_writes, self.written = also_writes, [*marked, *also_writes]
        self.returns_written = bool(self.written and self.schema.returns)
        # How many results it creates, beside the written tensors that it returns.
        self.created_count = max(len(self.schema.returns) - len(self.written), 0)
        self._reads_no_values = reads_no_values
        self._uses = {name: self._use_of(name, by_index) for name in self.tensor_names}
        self._updatable = (
            [arg.name for arg in declared if arg.kwarg_only or arg.name in on_host]
            if is_updatable
            else None
        )
        used = {*composite.names, *no_effect}
        self.unimplemented = [name for name in self.names if name not in used]
        unknown = composite.names - set(self.names)
        if strays := unknown | (set(self.unimplemented) - set(self.defaults)):
            raise TypeError(f"only one of {self.full_name} and its composite has {sorted(strays)}")
        OVERLOADS[self.full_name] = self

    def _use_of(self, name: str, by_index: Sequence[str]) -> Use:
        if name in self.no_effect:
            return Use.NONE
        use = Use.WRITES if name in self.written else Use.READS
        return use | Use.BY_INDEX if name in by_index else use

    def bind(self, args: Sequence[Any], kwargs: Arguments) -> dict[str, Any]:
        return {**self.defaults, **dict(zip(self.names, args, strict=False)), **kwargs}

    def tensors(self, arguments: Arguments) -> Iterator[tuple[str, Tensor]]:
        """Every tensor with its argument's name, those in lists too."""
        for name in self.tensor_names:
            value = arguments.get(name)
            for element in value if isinstance(value, list | tuple) else (value,):
                if isinstance(element, Tensor):
                    yield name, element

    def run(self, arguments: Arguments) -> Any:
        """The kernel."""
        device, expected = self.check(arguments)
        steps = functools.partial(self._compute, arguments, device, expected)
        updatable = self._updatable and [
            name for name in self._updatable if not self._has_default(name, arguments[name])
        ]
        placeholders = functools.partial(_allocated, expected, torch.device("meta"))
        kernel = Kernel(self.name, self._check_and_compute, placeholders, self._uses, updatable)
        seen = {} if self._reads_no_values else arguments
        results = fused.run(kernel, seen, device, steps, _bytes_of(expected))
        for name in self.written:
            torch.autograd.graph.increment_version(arguments[name])
        return self.returned(arguments, results)

    def _compute(self, arguments: Arguments, device: torch.device, expected: Any) -> Any:
        self.obey(self._limits_on_values, arguments, device)
        return self.composite.compute(arguments, expected)

    def _check_and_compute(self, arguments: Arguments) -> Any:
        """For a replay. An update may have changed the arguments, which now have no formats."""
        return self._compute(arguments, *self._check_all_but_formats(arguments))

    def _has_default(self, name: str, value: Any) -> bool:
        default = self.defaults.get(name)
        return value is default or (default is not None and value == default)

    def fake(self, arguments: Arguments) -> Any:
        """The kernel for meta and fake tensors."""
        device, expected = self.check(arguments)
        return self.returned(arguments, _allocated(expected, device))

    def returned(self, arguments: Arguments, created: Any) -> Any:
        """What the call returns, given the composite's results."""
        if not self.written:
            return created
        results = (*(arguments[name] for name in self.written), *(created or ()))
        return None if not self.returns_written else results if len(results) > 1 else results[0]

    def check(self, arguments: Arguments) -> tuple[torch.device, Any]:
        """Makes every check that reads no values. Returns the device, and what the rule gave."""
        device, expected = self._check_all_but_formats(arguments)
        self.obey(self._limits_on_formats, arguments, device)
        return device, expected

    def _check_all_but_formats(self, arguments: Arguments) -> tuple[torch.device, Any]:
        require(**{name: arguments[name] for name in self.required})
        for name in self.unimplemented:
            if not self._has_default(name, arguments[name]):
                default = self.defaults[name]
                raise AclError(f"{self.name}'s {name} is not implemented; leave it as {default!r}")
        for name in self._scalars:
            if isinstance(arguments[name], complex):
                raise AclError(f"{name} is {arguments[name]}; it must be a real number")
        device = self._device(arguments)
        for name in self.written:
            _refuse_broadcast(name, arguments[name])
        expected = self.composite.check(arguments)
        self.obey(self._limits_on_shapes, arguments, device)
        return device, expected

    def _device(self, arguments: Arguments) -> torch.device:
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

    def obey(
        self,
        declared: Sequence[ArgumentLimit],
        arguments: Arguments,
        device: torch.device,
        place: Place | None = None,
    ) -> None:
        """Reports each of the limits that the arguments violate on the product in force."""
        if not declared or not (product := limits.product_in_force(device.type == "npu")):
            return
        # Skip limits while tracing: they are checked when the graph runs, so the graph need not
        # depend on the product.
        if any(type(x) is not Tensor and is_fake(x) for _, x in self.tensors(arguments)):
            return
        if device.type == "meta":
            declared = [limit for limit in declared if not limit.reads_values]
        for limit, detail in violations(declared, arguments, product):
            repeats.forbid()
            limits.report_violation(self.name, limit, detail, product, place)


def _refuse_broadcast(name: str, tensor: Tensor) -> None:
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    if any(step == 0 and size > 1 for size, step in steps) and tensor.numel():
        raise AclError(f"{name} overlaps itself; a tensor that is written needs memory of its own")


def _allocated(expected: Any, device: torch.device) -> Any:
    """The results that a rule gave, with no values."""
    return map_results(
        lambda meta, _: torch.empty(meta.shape, dtype=meta.dtype, device=device), expected, expected
    )


def _bytes_of(expected: Any) -> int:
    """The size of all the results that a rule gave."""
    if isinstance(expected, TensorMeta):
        return math.prod(expected.shape) * expected.dtype.itemsize
    return sum(map(_bytes_of, expected)) if isinstance(expected, list | tuple) else 0
