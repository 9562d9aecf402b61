"""A call in the form that torch.ops.foothill takes, and the way back to its declaration.

Its arguments are the declared ones and then `obeys_product`, which is false in a gradient, whose
forward has passed the product's checks. An output that is not written is an empty tensor.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from foothill.core.arguments import ParameterOrNumber, number_spec
from foothill.core.operator import Operator
from foothill.core.tensor import pytorch


def overload(operator: type[Operator]) -> Any:
    return getattr(torch.ops.foothill, operator.name).default


def invoke(
    operator: type[Operator], values: Mapping[str, Any], obeys_product: bool = True
) -> list[Tensor]:
    results = overload(operator)(*[values.get(name) for name in operator.arguments], obeys_product)
    return as_list(results)


def as_list(results: Tensor | Sequence[Tensor]) -> list[Tensor]:
    return [results] if isinstance(results, Tensor) else list(results)


def as_returned(results: Sequence[Any]) -> Any:
    """A schema with one output returns it bare."""
    return results[0] if len(results) == 1 else tuple(results)


def by_name(operator: type[Operator], args: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(operator.arguments, args, strict=False))


def described(operator: type[Operator], values: Mapping[str, Any]) -> Operator:
    """The call with a spec in each tensor's place."""
    result: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, Tensor):
            value = pytorch.spec_of(name, value)
            argument = operator.arguments[name]
            if isinstance(argument, ParameterOrNumber) and argument.is_number(value):
                value = number_spec(name)
        result[name] = tuple(value) if isinstance(value, list) else value
    return operator(result)
