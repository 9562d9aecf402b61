"""Lets foothill's own functions take npu tensors, and puts a product's refusals under --limits."""

import contextvars
import functools
from collections.abc import Callable

from foothill.core import products, shortcut
from foothill.core.errors import AclError
from foothill.core.plans import Call
from foothill.core.tensor import spec
from foothill.npu import limits


@functools.cache
def _limit(operator: str, page: str) -> limits.Limit:
    text = f"the call must be one that the product takes for {page}"
    return limits.Limit(operator, text, f"the reference page of {page}", tuple(products.PRODUCTS))


def _appeal(refusal: AclError, prepare: Callable[[], Call]) -> Call:
    if limits.mode() == "refuse" or limits.caller_reports.get():
        raise refusal
    try:
        # In a copy of the context, so that not even Ctrl-C can leave the product lifted.
        call = contextvars.copy_context().run(products.product(None)(prepare))
    except AclError as fault:  # it is no product's
        raise fault from None
    operator = call.plan.call
    if operator.page is None:  # FOOTHILL_PRODUCT itself was refused
        raise refusal
    limits.meet(_limit(operator.name, operator.page.title), str(refusal), on_device=True)
    return call


def register() -> None:
    spec.VIRTUAL_DEVICES.add("npu")
    shortcut.appeal = _appeal
