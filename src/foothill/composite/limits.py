"""Builds a composite's limits: what a product needs of the arguments, beyond the rule.

Most of what is known concerns Atlas A2, and A3 is taken to need the same. So a limit binds those
two, unless `ArgumentLimit.on` names its products.
"""

import dataclasses
import operator
from collections.abc import Callable

import torch
from torch import Tensor

from foothill.composite import type_numbers
from foothill.composite.by_name import Arguments, ByName
from foothill.composite.rules import type_names
from foothill.core.errors import listing
from foothill.core.limits import Limit
from foothill.core.products import PRODUCTS as ALL_PRODUCTS
from foothill.core.products import Product

DOCUMENTS = "op-plugin 517f2e7"
PRODUCTS = ("a2", "a3")


@dataclasses.dataclass(frozen=True, eq=False)
class ArgumentLimit(Limit):
    """A composite's limit. `holds` runs after the rule, and is false if the limit is violated."""

    holds: ByName[object]
    reads_values: bool = False
    only_with: str = ""  # an optional argument, without which it holds and reads nothing

    def on(self, *products: str) -> "ArgumentLimit":
        """The same limit, for these products and no others."""
        return dataclasses.replace(self, products=products)

    def objection(self, arguments: Arguments, product: Product) -> str | None:
        """What about the arguments violates the limit, or None if nothing does."""
        if self.holds(arguments):
            return None
        if not (names := [name for name in self.holds.names if name != "wanted"]):
            return f"the product is {product.name}"
        names = [name for name in names if arguments[name] is not None] or names
        # If the limit reads many arguments, describe only those that its text names.
        if len(names) > 4:
            names = [name for name in names if name in self.text] or names
        return listing([f"{name} is {_described(name, arguments[name])}" for name in names], "and")


def _described(name: str, value: object) -> str:
    if name.endswith(("dtype", "dst_type")):
        return type_numbers.described(value)
    if isinstance(value, Tensor):
        strides = "" if value.is_contiguous() else f" with strides {value.stride()}"
        return f"{type_names(value.dtype)} of shape {tuple(value.shape)}{strides}"
    if isinstance(value, list) and value and isinstance(value[0], Tensor):
        return f"[{_described('', value[0])}{f', and {len(value) - 1} more' if value[1:] else ''}]"
    return f"a list of {len(value)}" if isinstance(value, list) and len(value) > 8 else repr(value)


def needs(
    text: str,
    holds: Callable[..., object] | ByName[object],
    source: str = DOCUMENTS,
    *,
    reads_values: bool = False,
    only_with: str = "",
) -> ArgumentLimit:
    holds = holds if isinstance(holds, ByName) else ByName(holds)
    return ArgumentLimit(text, source, PRODUCTS, holds, reads_values, only_with)


def only_on(
    product: str, what: str = "this call", asks: Callable[..., object] = lambda: True
) -> ArgumentLimit:
    """Every other product refuses `what`. If not every call wants it, `asks` says which do."""
    others = [name for name in ALL_PRODUCTS if name != product]
    return needs(f"{what} needs product {product}", ByName(asks).then(operator.not_)).on(*others)


def every(names: str, text: str, holds: Callable[[Tensor], object]) -> ArgumentLimit:
    """What each of the tensors must do, if it is given. Spaces separate their names."""

    def all_hold(*tensors: Tensor | None) -> bool:
        return all(tensor is None or holds(tensor) for tensor in tensors)

    return needs(f"{listing(names.split(), 'and')} must {text}", ByName(all_hold, *names.split()))


def types(names: str, *accepted: torch.dtype) -> ArgumentLimit:
    return every(names, f"be {type_names(*accepted)}", lambda tensor: tensor.dtype in accepted)


def ranks(names: str, lowest: int, highest: int) -> ArgumentLimit:
    span = f"{lowest} {'or' if highest == lowest + 1 else 'to'} {highest}"
    text = f"have {lowest if lowest == highest else span} dimensions"
    return every(names, text, lambda tensor: lowest <= tensor.ndim <= highest)


def not_empty(names: str) -> ArgumentLimit:
    return every(names, "not be empty", Tensor.numel)


def contiguous(names: str) -> ArgumentLimit:
    return every(names, "be contiguous", Tensor.is_contiguous)


def one_type(names: str) -> ArgumentLimit:
    def holds(*tensors: Tensor | None) -> bool:
        return len({tensor.dtype for tensor in tensors if tensor is not None}) <= 1

    return needs(
        f"{listing(names.split(), 'and')} must share a type", ByName(holds, *names.split())
    )
