"""Lets C++ repeat a call whose checks have passed once. Small calls are otherwise all overhead.

The key is every fact that a check may read: the product, each attribute, each array's type, shape,
strides and flags, and which arguments are the same object. See csrc/python/signature.cpp.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from foothill import _native
from foothill.core import hook, products, reading, tensor
from foothill.core.operator import Operator
from foothill.core.plans import Call
from foothill.core.tensor import Array

Run: TypeAlias = Callable[..., list[Array]]


def entry(operator: type[Operator]) -> Run:
    """What a plain function calls, with the declared arguments in order and then `out`.

    It returns a list of the outputs. Tensors that are more than their memory take PyTorch's
    dispatcher, and everything else goes straight to the kernel.
    """
    data_places = [list(operator.arguments).index(name) for name in operator.data]

    def divert(arguments: Sequence[Any]) -> list[Array] | None:
        data = [arguments[place] for place in data_places]
        if tensor.needs_dispatcher(data, arguments, operator.autocast_to):
            return hook.through_dispatcher(operator, arguments)
        return None

    def prepare(*given: Any) -> Call:
        return reading.prepare(operator, given, given[-1])

    plain = shortcut(prepare, divert)

    def on_any_device(*arguments: Any) -> list[Array]:
        if not (hook.device and hook.device.must_see(arguments[data_places[0]])):
            return plain(arguments)
        return divert(arguments) or hook.device.run(operator, prepare, plain, arguments)

    @hook.never_compiled
    def outside_the_graph(*arguments: Any) -> list[Array]:
        return on_any_device(*arguments)

    def run(*arguments: Any) -> list[Array]:
        # The first test spares most programs the call that makes the second.
        if "torch._dynamo" in sys.modules and hook.is_being_compiled():
            if tensor.is_pytorch(arguments[data_places[0]]):
                # A refusal breaks the graph. torch.compile cannot resume inside a loop, so it then
                # runs this whole function eagerly, and does not try each one beneath it in turn.
                for _ in range(1):
                    results = hook.through_dispatcher(operator, arguments)
                return results
            return outside_the_graph(*arguments)
        return on_any_device(*arguments) if hook.device else plain(arguments)

    return run


def shortcut(
    prepare: Callable[..., Call], divert: Callable[[Any], list[Array] | None] = lambda _: None
) -> Callable[[tuple[Any, ...]], list[Array]]:
    """Takes `arguments`, and does what `prepare(*arguments).run()` does.

    `divert` may answer a new call itself.
    """

    @hook.never_compiled
    def long_way(
        arguments: Any, arrays: list[Array] | None, mentions: int
    ) -> tuple[list[Array], _native.Recipe | None]:
        if (results := divert(arguments)) is not None:
            return results, None
        call = prepare(*arguments)
        # A call that violates a limit must report it each time, so it gets no recipe.
        if not arrays or call.plan.objection:
            return call.run(), None
        return call.run(), _recipe(call, arrays, mentions)

    return _native.Shortcut(products.chosen_in_context, long_way).run


def _recipe(call: Call, arrays: list[Array], mentions: int) -> _native.Recipe | None:
    """`arrays` are the distinct arrays among the arguments, which name them `mentions` times."""
    places = {id(array): index for index, array in enumerate(arrays)}
    views, outputs = {**call.inputs, **call.given}, list(call.plan.outputs)
    constants = [view for view in views.values() if id(view.owner) not in places]
    # An array that is not an operand as it stands was read for its values, which the key lacks.
    if len(views) - len(constants) != mentions:
        return None

    def operand(name: str | None) -> _native.Operand:
        if name is None:
            return _native.Operand()
        result = outputs.index(name) if name in outputs else -1
        if view := views.get(name):
            place = places.get(id(view.owner), -1)
            return _native.Operand(place, address=view.address, result=result)
        spec = call.plan.outputs[name]
        assert spec
        size = spec.size * spec.itemsize if tensor.is_in_host_memory(call.like) else 0
        return _native.Operand(allocate=tensor.allocator(spec, call.like), size=size, result=result)

    operands = list(map(operand, call.plan.operands))
    return _native.Recipe(call.plan.launch.run, operands, len(outputs), constants)
