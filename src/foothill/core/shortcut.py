"""Lets C++ repeat a call whose checks have passed once. Small calls are otherwise all overhead.

The key is every fact that a check may read: the product, each attribute, each array's type, shape,
strides and flags, and which arguments are the same object. See csrc/python/signature.cpp.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from foothill import _native
from foothill.core import products, tensor
from foothill.core.call import Call
from foothill.core.tensor import Array, Spec, View

Run: TypeAlias = Callable[..., list[Array]]


def shortcut(
    prepare: Callable[..., Call], divert: Callable[[Any], list[Array] | None] = lambda _: None
) -> Run:
    """Does what `prepare(*arguments).run()` does, unless `divert` answers a new call itself."""

    def long_way(
        arguments: Any, arrays: list[Array] | None, mentions: int
    ) -> tuple[list[Array], _native.Recipe | None]:
        if (results := divert(arguments)) is not None:
            return results, None
        call = prepare(*arguments)
        return call.run(), _recipe(call, arrays, mentions) if arrays else None

    return _native.Shortcut(products.chosen_name, long_way)


def _recipe(call: Call, arrays: list[Array], mentions: int) -> _native.Recipe | None:
    places = {id(array): index for index, array in enumerate(arrays)}
    views = [view for view in (*call.inputs, *call.given) if view]
    constants = [view for view in views if id(view.owner) not in places]
    # An array that is not an operand as it stands was read for its values, which the key lacks.
    if len(views) - len(constants) != mentions or not isinstance(call.plan.launch, _native.Kernel):
        return None

    def operand(view: View | None, fresh: Spec | None = None) -> _native.Operand:
        if view:
            return _native.Operand(places.get(id(view.owner), -1), address=view.address)
        if fresh:
            allocate = tensor.allocator(fresh, call.source.owner)
            return _native.Operand(allocate=allocate, size=fresh.size * fresh.itemsize)
        return _native.Operand()

    operands = [*map(operand, call.inputs), *map(operand, call.given, call.plan.outputs)]
    return _native.Recipe(call.plan.launch, operands, len(call.inputs), constants)
