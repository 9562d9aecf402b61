"""Passes a function just those arguments of a call that its parameters name.

Some calls have forty arguments, and a rule or a limit needs only a few of them.
"""

import inspect
import operator
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeAlias, TypeVar

from foothill.core.tensor import Spec

Arguments: TypeAlias = Mapping[str, Any]
Value = TypeVar("Value", covariant=True)
Other = TypeVar("Other")


class ByName(Generic[Value]):
    """A parameter that is annotated with a NamedTuple gathers the arguments that its fields name.
    A `Spec` is one argument.

    Args:
        function: the function to call.
        names: the arguments to pass, in order, if not those that its parameters name.
    """

    def __init__(self, function: Callable[..., Value], *names: str) -> None:
        self._function, self._in_order = function, names
        self._getters: dict[str, Callable[[Arguments], Any]] = {}
        self.names = list(names)
        for name, parameter in () if names else inspect.signature(function).parameters.items():
            if hasattr(parameter.annotation, "_fields") and parameter.annotation is not Spec:
                self._getters[name] = ByName(parameter.annotation, *parameter.annotation._fields)
                self.names += parameter.annotation._fields
            else:
                self._getters[name] = operator.itemgetter(name)
                self.names.append(name)

    def then(self, function: Callable[[Value], Other]) -> "ByName[Other]":
        """The same arguments, with `function` applied to the result."""
        names = self.names
        if not names:
            return ByName(lambda: function(self({})))
        return ByName(lambda *values: function(self(dict(zip(names, values, strict=True)))), *names)

    def __call__(self, arguments: Arguments) -> Value:
        if self._in_order:
            return self._function(*[arguments[name] for name in self._in_order])
        return self._function(**{name: get(arguments) for name, get in self._getters.items()})
