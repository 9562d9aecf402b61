"""What each Ascend product accepts, and which product is in force."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from foothill import _native
from foothill.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT8, INT32, QUANTIZED
from foothill.core.errors import AclError, describe, listing


class Page(Enum):
    """A reference page. A forward operator follows its backward's, and `norm` follows normf's."""

    QUANT = "AddRmsNormQuant"
    UPSAMPLE = "UpsampleNearest3dBackward"
    SEGSUM = "ExpSegsumBackward"
    NORMF = "normf"


class TypeRow(NamedTuple):
    """A combination of types for AddRmsNormQuant."""

    x: str
    scales: str
    zero_points: str
    y: str


_INFERENCE_ROWS = (TypeRow(FLOAT16, FLOAT32, INT32, INT8),)
_ATLAS_ROWS = (*_INFERENCE_ROWS, TypeRow(BFLOAT16, BFLOAT16, BFLOAT16, INT8))
_ALL_ROWS = tuple(
    TypeRow(*inputs, y)
    for y in QUANTIZED
    for inputs in [
        (FLOAT16, FLOAT32, INT32),
        (FLOAT16, FLOAT32, FLOAT32),
        (FLOAT16, FLOAT16, FLOAT16),
        (BFLOAT16, FLOAT32, INT32),
        (BFLOAT16, FLOAT32, FLOAT32),
        (BFLOAT16, BFLOAT16, BFLOAT16),
        (FLOAT32, FLOAT32, FLOAT32),
    ]
)


@dataclass(frozen=True, eq=False)
class Product:
    name: str
    title: str
    supported: tuple[Page, ...] = ()
    # Pages that do not mention the product. The remaining ones mark it as unsupported.
    unlisted: tuple[Page, ...] = ()

    # The rest concerns AddRmsNormQuant.
    type_rows: tuple[TypeRow, ...] = ()
    multiplies: bool = False
    least_row_bytes: int = 0

    def __str__(self) -> str:
        return "the two-phase call" if self is ANY else f"product {self.name}"


_QUANT, _UPSAMPLE, _SEGSUM, _NORMF = Page
PRODUCTS = {
    each.name: each
    for each in [
        Product(
            "950",
            "Ascend 950PR, 950DT",
            (_QUANT, _UPSAMPLE),
            unlisted=(_SEGSUM, _NORMF),
            type_rows=_ALL_ROWS,
            multiplies=True,
        ),
        Product("350", "Atlas 350 card", (_NORMF,), unlisted=(_QUANT, _UPSAMPLE, _SEGSUM)),
        Product("a3", "Atlas A3", (_QUANT, _UPSAMPLE, _SEGSUM), type_rows=_ATLAS_ROWS),
        Product("a2", "Atlas A2", (_QUANT, _UPSAMPLE, _SEGSUM), type_rows=_ATLAS_ROWS),
        Product(
            "inference", "Atlas inference", (_QUANT,), type_rows=_INFERENCE_ROWS, least_row_bytes=32
        ),
        Product("training", "Atlas training", (_UPSAMPLE,)),
        Product("200i", "Atlas 200I/500 A2"),
    ]
}

# What the two-phase calls follow when no product is chosen.
ANY = Product("any", "any product", tuple(Page), type_rows=_ALL_ROWS, multiplies=True)

_chosen: ContextVar[str] = ContextVar("foothill.product")


def _named(name: object, source: str) -> Product:
    key = str(name).strip().lower() if isinstance(name, str) or type(name) is int else ""
    if key not in PRODUCTS:
        raise AclError(f"{source} is {describe(name)}; it must be {listing(PRODUCTS)}")
    return PRODUCTS[key]


def chosen_name() -> str:
    """Unchecked, and empty for none."""
    name = _chosen.get(None)
    return _native.getenv("FOOTHILL_PRODUCT") if name is None else name


def current() -> Product | None:
    name = chosen_name()
    return _named(name, "FOOTHILL_PRODUCT") if name else None


@contextmanager
def product(name: str | None) -> Iterator[None]:
    """Within the block, calls refuse what the named product refuses. `None` lifts a product.

    The choice belongs to the current thread or task, and outranks `FOOTHILL_PRODUCT`.
    """
    token = _chosen.set("" if name is None else _named(name, "the product").name)
    try:
        yield
    finally:
        _chosen.reset(token)


def enforce(
    chosen: Product | None, page: Page, rules: Callable[[Product], None] = lambda _: None
) -> None:
    """Applies a page's product table and `rules`. A refusal names the products that accept."""

    def objection(each: Product) -> str | None:
        if page in each.unlisted:
            return f"{each} ({each.title}) is not listed for {page.value}"
        if page not in each.supported:
            return f"{each} ({each.title}) does not support {page.value}"
        try:
            rules(each)
        except AclError as refusal:
            return str(refusal)
        return None

    if chosen is None or (message := objection(chosen)) is None:
        return
    willing = [name for name, each in PRODUCTS.items() if objection(each) is None]
    if len(willing) == 1:
        message += f" (product {willing[0]} accepts this call)"
    elif willing:
        message += f" (products {listing(willing, 'and')} accept this call)"
    raise AclError(message)
