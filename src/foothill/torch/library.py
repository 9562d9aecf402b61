"""Registers each declared operator as torch.ops.foothill.NAME. The schemas are private.

Kernels make every check when they run, the product's too, so a compiled graph needs no guard for
either.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from foothill import ops  # noqa: F401
from foothill.core import hook, plans, products, reading
from foothill.core.arguments import ParameterOrNumber
from foothill.core.operator import DECLARED, Operator
from foothill.core.shortcut import shortcut
from foothill.core.tensor import pytorch
from foothill.torch import batching, calls, gradients
from foothill.torch.tracing import is_compiling, refusals_break_the_graph

LIBRARY = torch.library.Library("foothill", "DEF")


def _schema(operator: type[Operator]) -> str:
    arguments = [
        f"{argument.schema}{'?' * argument.is_optional} {name}"
        for name, argument in operator.arguments.items()
    ]
    outputs = ", ".join(["Tensor"] * len(operator.outputs))
    return f"{operator.name}({', '.join(arguments)}, bool obeys_product) -> ({outputs})"


def plain(value: Any) -> Any:
    """Subclass overrides and autograd have already run; unwrap to a plain Tensor."""
    if not isinstance(value, Tensor):
        return value
    if type(value) not in (Tensor, torch.nn.Parameter):
        value = value.as_subclass(Tensor)
    return value.detach() if value.requires_grad else value


def _returned(results: list[Any]) -> Any:
    return calls.as_returned([results[0].new_empty(0) if r is None else r for r in results])


def _kernel(operator: type[Operator]) -> Callable[..., Any]:
    def prepare(*args: Any) -> plans.Call:
        return reading.prepare(operator, args, obeys_product=args[-1])

    run, first = shortcut(prepare), list(operator.arguments).index(operator.data[0])
    kinds = enumerate(operator.arguments.values())
    number_places = [place for place, kind in kinds if isinstance(kind, ParameterOrNumber)]

    def kernel(*args: Any) -> Any:
        arguments = list(map(plain, args))
        for place in number_places:  # as Python numbers, they can be part of the shortcut's key
            if (number := arguments[place]) is not None and number.dtype == torch.float64:
                arguments[place] = number if number.ndim else number.item()
        if hook.device and hook.device.must_see(arguments[first]):
            return _returned(hook.device.run(operator, prepare, run, arguments))
        return _returned(run(tuple(arguments)))

    return kernel


def _fake(operator: type[Operator], *args: Any) -> Any:
    values = calls.by_name(operator, args)
    call, like = calls.described(operator, values), values[operator.data[0]]
    with refusals_break_the_graph():
        # A graph obeys the product that is in force when it runs.
        product = products.current() if args[-1] and not is_compiling() else None
        plans.check(call, given={}, keeps_format=True)
        plans.Plan(call, product).obey_product()
    specs = [getattr(call, name) for name in operator.outputs]
    return _returned([spec and pytorch.allocator(spec, like.device)() for spec in specs])


def _register(operator: type[Operator]) -> None:
    LIBRARY.define(_schema(operator), tags=[torch.Tag.pt2_compliant_tag])
    op = calls.overload(operator)
    LIBRARY.impl(op, _kernel(operator), "CompositeExplicitAutograd")
    torch.library.register_fake(op, functools.partial(_fake, operator), lib=LIBRARY)
    torch.library.register_vmap(op, functools.partial(batching.rule, operator), lib=LIBRARY)
    gradients.register(operator)


for _operator in DECLARED.values():
    _register(_operator)
