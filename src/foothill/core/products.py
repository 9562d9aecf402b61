"""The Ascend products, and which one is in force. Each operator states its own limits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple

from foothill import _native
from foothill.core.errors import AclError, describe, listing


class Page(NamedTuple):
    """A reference page's table of products. A product in neither list lacks the operator."""

    title: str
    supported: tuple[str, ...]
    unlisted: tuple[str, ...] = ()  # the products that the page does not mention

    def verdict(self, product: "Product") -> str:
        if product is ANY or product.name in self.supported:
            return "yes"
        return "not listed" if product.name in self.unlisted else "no"


@dataclass(frozen=True, eq=False)
class Product:
    name: str
    title: str

    def __str__(self) -> str:
        return "the two-phase call" if self is ANY else f"product {self.name}"


PRODUCTS = {
    known.name: known
    for known in [
        Product("950", "Ascend 950PR, 950DT"),
        Product("350", "Atlas 350 card"),
        Product("a3", "Atlas A3"),
        Product("a2", "Atlas A2"),
        Product("inference", "Atlas inference"),
        Product("training", "Atlas training"),
        Product("200i", "Atlas 200I/500 A2"),
    ]
}

# What the two-phase calls follow when no product is chosen.
ANY = Product("any", "any product")

chosen_in_context: ContextVar[str] = ContextVar("foothill.product")


def _named(name: object, source: str) -> Product:
    key = str(name).strip().lower() if isinstance(name, str) or type(name) is int else ""
    if key not in PRODUCTS:
        raise AclError(f"{source} is {describe(name)}; it must be {listing(PRODUCTS)}")
    return PRODUCTS[key]


def chosen_name() -> str:
    """Unchecked, and empty for none."""
    name = chosen_in_context.get(None)
    return _native.getenv("FOOTHILL_PRODUCT") if name is None else name


def current() -> Product | None:
    name = chosen_name()
    return _named(name, "FOOTHILL_PRODUCT") if name else None


@contextmanager
def product(name: str | None) -> Iterator[None]:
    """Within the block, calls refuse what the named product refuses. `None` lifts a product.

    The choice belongs to the current thread or task, and outranks `FOOTHILL_PRODUCT`.
    """
    token = chosen_in_context.set("" if name is None else _named(name, "the product").name)
    try:
        yield
    finally:
        chosen_in_context.reset(token)


def objection(
    chosen: Product | None, page: Page, limits: Callable[[Product], None] = lambda _: None
) -> str | None:
    """Why a page's product table or `limits` refuses a call, and which products accept it."""

    def objection_of(product: Product) -> str | None:
        if (verdict := page.verdict(product)) != "yes":
            lack = "does not support" if verdict == "no" else "is not listed for"
            return f"{product} ({product.title}) {lack} {page.title}"
        try:
            limits(product)
        except AclError as refusal:
            return str(refusal)
        return None

    if chosen is None or (message := objection_of(chosen)) is None:
        return None
    willing = [name for name, product in PRODUCTS.items() if objection_of(product) is None]
    if len(willing) == 1:
        message += f" (product {willing[0]} accepts this call)"
    elif willing:
        message += f" (products {listing(willing, 'and')} accept this call)"
    return message
