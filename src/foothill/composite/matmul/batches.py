"""Products whose operands have leading dimensions that broadcast."""

import itertools
from collections.abc import Callable

from torch import Tensor

from foothill.composite import rules
from foothill.core.tensor import Spec


def shape_of(x: Tensor | Spec, weight: Tensor | Spec) -> list[int]:
    """The result's leading dimensions."""
    pairs = itertools.zip_longest(x.shape[-3::-1], weight.shape[-3::-1], fillvalue=1)
    return [second if first == 1 else first for first, second in pairs][::-1]


def check(name: str, x: Tensor, weight: Tensor) -> list[int]:
    """`name` is the weight's. Returns the result's leading dimensions."""
    batch = shape_of(x, weight)
    rules.broadcasts(name, weight, (*batch, *weight.shape[-2:]))
    return batch


def multiplied(x: Tensor, weight: Tensor, multiply: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Applies a product of two matrices to each pair. With one weight, all rows go at once."""
    if weight.ndim == 2:
        result = multiply(x.flatten(0, -2), weight)
        return result.view(*x.shape[:-1], result.shape[-1])
    batch = shape_of(x, weight)
    x, weight = x.expand(*batch, -1, -1), weight.expand(*batch, -1, -1)
    # A product with no rows gives the results' width and type, even if the batch is empty.
    model = multiply(x.new_empty(0, x.shape[-1]), weight.new_empty(weight.shape[-2:]))
    results = model.new_empty(*x.shape[:-1], model.shape[-1])
    for index in itertools.product(*map(range, batch)):
        results[index] = multiply(x[index], weight[index])
    return results
