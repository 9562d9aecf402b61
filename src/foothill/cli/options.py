"""Arguments and options that several commands take."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, TypeAlias

import typer

import foothill
from foothill.core import products
from foothill.golden.operators import OPERATORS

OperatorName: TypeAlias = Annotated[
    str, typer.Argument(help=f"{', '.join(OPERATORS)}; or the name on its page.")
]
Product: TypeAlias = Annotated[
    str | None, typer.Option(help=f"Refuse what it refuses: {', '.join(products.PRODUCTS)}.")
]
Types: TypeAlias = Annotated[
    list[str] | None,
    typer.Option("--type", metavar="NAME=TYPE", help="The type of a tensor held as bare bits."),
]
Json: TypeAlias = Annotated[bool, typer.Option("--json", help="Print JSON instead.")]
Plot: TypeAlias = Annotated[
    Path | None, typer.Option(help="Draw it in a .png, .svg or .pdf file. Needs matplotlib.")
]


@contextmanager
def chosen(product: str | None) -> Iterator[None]:
    """Without --product, FOOTHILL_PRODUCT holds."""
    with nullcontext() if product is None else foothill.product(product):
        yield
