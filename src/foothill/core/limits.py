"""Limits: what an Ascend product refuses, although foothill could compute it.

Kernel operators, composites and PyTorch's own operators all report their violations here.
FOOTHILL_NPU_LIMITS says what happens then: `refuse` raises, `off` computes, and `warn` computes and
keeps a log, which violations.py prints. The faults that the npu device finds follow it too.
"""

import os
from dataclasses import dataclass

from foothill.core import findings, products
from foothill.core.errors import AclError, describe, listing
from foothill.core.products import Product
from foothill.core.violations import Fault, Place, Violation, caller, log, log_fault

MODES = ("refuse", "warn", "off")

# The product that npu tensors obey when none is chosen.
DEVICE_PRODUCT = "a2"


@dataclass(frozen=True, eq=False)
class Limit:
    """One thing that some products refuse.

    Args:
        text: what is needed, as a clause with no full stop: "self must have 1 to 8 dimensions".
        source: who says so: a document, or a public report such as "sglang#14159".
        products: the names of the products that have the limit.
    """

    text: str
    source: str
    products: tuple[str, ...]

    def refusal(self, violation: Violation, detail: str) -> str:
        return (
            f"{violation.explained(detail)}. To compute it anyway, use `foothill npu --limits "
            "warn` or FOOTHILL_NPU_LIMITS=warn"
        )


class PageLimit(Limit):
    """All that a reference page says of the products, for a kernel operator that has one."""

    def __init__(self, title: str) -> None:
        text = f"the call must be one that the product takes for {title}"
        super().__init__(text, f"the reference page of {title}", tuple(products.PRODUCTS))

    def refusal(self, violation: Violation, detail: str) -> str:
        """The page's objection names the argument and the product already."""
        return detail


def mode() -> str:
    """One of `MODES`."""
    value = os.environ.get("FOOTHILL_NPU_LIMITS") or MODES[0]
    if (name := value.strip().lower()) not in MODES:
        raise AclError(f"FOOTHILL_NPU_LIMITS is {describe(value)}; it must be {listing(MODES)}")
    return name


def product_in_force(on_device: bool) -> Product | None:
    """The chosen product. If there is none, npu tensors obey a2 and host tensors obey nothing."""
    return products.current() or (products.PRODUCTS[DEVICE_PRODUCT] if on_device else None)


def report_violation(
    subject: str, limit: Limit, detail: str, product: Product, place: Place | None = None
) -> None:
    """Raises, or returns so that the call computes.

    Args:
        subject: the call or operator that has violated the limit, such as "npu_swiglu".
        detail: what this call had, such as "self has 9 dimensions". It may be empty.
        product: the product in force. Nothing happens unless it has the limit.
        place: the line to report, if it is not the one that is running.
    """
    # A two-phase call with no product chosen: every product refuses this, whatever the mode.
    if product is products.ANY:
        raise AclError(detail)
    if product.name not in limit.products or (action := mode()) == "off":
        return
    violation = Violation(subject, limit.text, limit.source, product.title)
    findings.add_violation(violation, detail, place, raised=action == "refuse")
    if action == "refuse":
        raise AclError(limit.refusal(violation, detail))
    log(violation, detail, place or caller())


def report_fault(fault: Fault, facts: list[str]) -> None:
    """Raises, or returns so that the program goes on. Each fact is a line of the message."""
    if (action := mode()) == "off":
        return
    raises = action == "refuse" and fault.is_certain
    findings.add_fault(fault, facts, raises)
    if raises:
        message = fault.explained("\n".join(facts))
        raise AclError(
            f"{message}\n  To list every fault in one run, use `foothill npu --limits warn`."
        )
    log_fault(fault, facts)
