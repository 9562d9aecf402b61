"""The words in which a call states what a product needs of it.

Most of what is known concerns Atlas A2, and A3 is taken to need the same. So a need binds those
two, unless `Need.on` names its products.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from foothill.core.errors import listing
from foothill.npu.calls.by_name import ByName
from foothill.npu.calls.rules import type_names

DOCUMENTS = "op-plugin 517f2e7"
PRODUCTS = ("a2", "a3")


class Need(NamedTuple):
    """A limit before it is tied to a call."""

    text: str
    holds: ByName[object]
    source: str = DOCUMENTS
    reads_values: bool = False
    products: tuple[str, ...] = PRODUCTS

    def on(self, *products: str) -> "Need":
        """The same need, as a limit of these products and no others."""
        return self._replace(products=products)


def needs(
    text: str, holds: Callable[..., object], source: str = DOCUMENTS, *, reads_values: bool = False
) -> Need:
    """`holds` takes arguments by name, after the rule has passed them, and says if all is well."""
    return Need(text, ByName(holds), source, reads_values)


def each(names: str, text: str, holds: Callable[[Tensor], object]) -> Need:
    """What each of the tensors must do, if it is given. Spaces separate their names."""

    def all_hold(*tensors: Tensor | None) -> bool:
        return all(tensor is None or holds(tensor) for tensor in tensors)

    return Need(f"{listing(names.split(), 'and')} must {text}", ByName(all_hold, *names.split()))


def types(names: str, *accepted: torch.dtype) -> Need:
    return each(names, f"be {type_names(*accepted)}", lambda tensor: tensor.dtype in accepted)


def ranks(names: str, lowest: int, highest: int) -> Need:
    span = f"{lowest} {'or' if highest == lowest + 1 else 'to'} {highest}"
    text = f"have {lowest if lowest == highest else span} dimensions"
    return each(names, text, lambda tensor: lowest <= tensor.ndim <= highest)


def not_empty(names: str) -> Need:
    return each(names, "not be empty", Tensor.numel)


def contiguous(names: str) -> Need:
    return each(names, "be contiguous", Tensor.is_contiguous)


def one_type(names: str) -> Need:
    def holds(*tensors: Tensor | None) -> bool:
        return len({tensor.dtype for tensor in tensors if tensor is not None}) <= 1

    return Need(f"{listing(names.split(), 'and')} must share a type", ByName(holds, *names.split()))
