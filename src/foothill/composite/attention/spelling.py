"""Offers one composite under the argument names of another call."""

import copy
import dataclasses
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from foothill.composite.by_name import ByName
from foothill.composite.declaration import Composite, Function
from foothill.composite.limits import ArgumentLimit
from foothill.core.errors import AclError


@dataclasses.dataclass(frozen=True)
class Spelling:
    """How one call names a formula's arguments. Refusals and limits then use the call's names.

    Args:
        renamed: the call's name for each argument that the formula names otherwise.
        fixed: the value of each argument that the call does not offer.
        converted: for each argument that the call takes in another form, a function of its name
            and value that gives the formula's.
    """

    renamed: Mapping[str, str]
    fixed: Mapping[str, Any]
    converted: Mapping[str, Callable[[str, Any], Any]] = dataclasses.field(default_factory=dict)

    def limits(self, limits: Sequence[ArgumentLimit]) -> list[ArgumentLimit]:
        return [
            dataclasses.replace(limit, text=self._text(limit.text), holds=self._taking(limit.holds))
            for limit in limits
        ]

    def of(
        self, original: Composite, limits: Sequence[ArgumentLimit]
    ) -> Callable[[Function], Composite]:
        """Decorates a function that only holds the call's docstring. `limits` are respelt ones."""

        def respell(documented: Function) -> Composite:
            call = copy.copy(original)
            call.doc, call.limits = inspect.getdoc(documented) or "", limits
            call.formula, call.rule = self._taking(original.formula), self._taking(original.rule)
            call.names = {*call.formula.names, *call.rule.names}
            return call

        return respell

    def _text(self, text: str) -> str:
        return re.sub(r"\w+", lambda word: self.renamed.get(word[0], word[0]), text)

    def _taking(self, function: ByName[Any]) -> ByName[Any]:
        if not function.names:
            return function
        offered = [name for name in function.names if name not in self.fixed]

        def call(*values: Any) -> Any:
            arguments = {**self.fixed, **dict(zip(offered, values, strict=True))}
            try:
                for name, convert in self.converted.items():
                    if name in arguments:
                        arguments[name] = convert(name, arguments[name])
                return function(arguments)
            except AclError as refusal:
                refusal.args = self._text(refusal.args[0]), *refusal.args[1:]
                raise

        return ByName(call, *[self.renamed.get(name, name) for name in offered])
