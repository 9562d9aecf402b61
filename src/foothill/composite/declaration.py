"""How a composite is declared, and what both doors do with it.

    @composite(rule=_fast_gelu_rule, limits=[limits.ranks("self", 0, 8)])
    def fast_gelu(self: Tensor) -> Tensor:
        ...

Each function names the arguments that it needs, as by_name.py describes. A door calls `check`, then
`violations`, and then `compute`. The first two read no values, unless a limit says that it does, so
a door may keep their answers for a call that it has seen before.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from foothill.composite import mixed_types
from foothill.composite.by_name import Arguments, ByName
from foothill.composite.limits import ArgumentLimit
from foothill.composite.rules import TensorMeta
from foothill.core.products import Product

Function: TypeAlias = Callable[..., Any]
# What a backward returns: a gradient for each differentiable argument, by name.
Gradients: TypeAlias = dict[str, Tensor | None]


class Composite:
    """A formula, and all that is known of it.

    Args:
        formula: computes the results, and makes the checks that read values. Each result is then
            rounded and reshaped to what the rule gave. Its docstring goes into the manual.
        rule: checks shapes, types and options, and returns a `TensorMeta` for each tensor that the
            formula creates. It reads no values, so it also serves for tracing.
        limits: what products need besides, as limits.py describes.
        backward: returns `Gradients`. Besides arguments it may name `grad`, the first result's
            gradient; `results`; `wanted`, the names of the arguments that need a gradient;
            `shapes`; and `invoke`, which calls another composite through the door, by keywords.
        backward_limits: what products need of a backward pass. These may name `wanted` too.
        mixes_types: whether the tensors may have any mix of types. See mixed_types.py.
        takes_dtensors: whether the formula can run on DTensors, as the kernel operators can.
    """

    def __init__(
        self,
        formula: Function,
        *,
        rule: Function | ByName[Any],
        limits: Sequence[ArgumentLimit] = (),
        backward: Callable[..., Gradients] | None = None,
        backward_limits: Sequence[ArgumentLimit] = (),
        mixes_types: bool = False,
        takes_dtensors: bool = False,
    ) -> None:
        self.doc, self.formula = inspect.getdoc(formula) or "", ByName(formula)
        self.rule = rule if isinstance(rule, ByName) else ByName(rule)
        self.backward = ByName(backward) if backward else None
        self.limits, self.backward_limits = limits, backward_limits
        self.mixes_types, self.takes_dtensors = mixes_types, takes_dtensors
        # A door refuses any other argument unless it has its default, so that none is ignored.
        self.names = {*self.formula.names, *self.rule.names}

    def check(self, arguments: Arguments) -> Any:
        """Refuses a call that makes no sense. Returns what the rule gives, for `compute`."""
        if self.mixes_types:
            mixed_types.common_type(arguments)
        return self.rule(arguments)

    def compute(self, arguments: Arguments, expected: Any) -> Any:
        # Autocast must not change the arithmetic, and no result may be recorded as a view.
        with (
            torch._C._DisableAutocast(),
            torch._C._AutoDispatchBelowADInplaceOrView(),
            torch.no_grad(),
        ):
            if not self.mixes_types:
                return map_results(_finished, expected, self.formula(arguments))
            results = map_results(_finished, expected, self.formula(mixed_types.widened(arguments)))
            return map_results(lambda _, x: mixed_types.with_quiet_nans(x), expected, results)


def composite(**parts: Any) -> Callable[[Function], Composite]:
    """Declares the function below it as a formula. `Composite` describes the parts."""
    return lambda formula: Composite(formula, **parts)


def violations(
    limits: Sequence[ArgumentLimit], arguments: Arguments, product: Product
) -> Iterator[tuple[ArgumentLimit, str]]:
    """Each of the product's limits that the arguments violate, and what about them does."""
    for limit in limits:
        if product.name in limit.products and (detail := limit.objection(arguments, product)):
            yield limit, detail


def map_results(function: Callable[[TensorMeta, Any], Any], expected: Any, values: Any) -> Any:
    """Applies `function` wherever the rule gave a `TensorMeta`. Other values pass through."""
    if isinstance(expected, TensorMeta):
        return function(expected, values)
    if isinstance(expected, list | tuple):
        pairs = zip(expected, values, strict=True)
        return type(expected)(map_results(function, *pair) for pair in pairs)
    return values


def _finished(expected: TensorMeta, value: Tensor) -> Tensor:
    """Rounds a result to its type, and makes it contiguous, as tracing assumes that it is."""
    if value.dtype != expected.dtype or value.storage_offset() or not value.is_contiguous():
        value = value.to(expected.dtype, memory_format=torch.contiguous_format, copy=True)
    return value if value.shape == expected.shape else value.view(expected.shape)
