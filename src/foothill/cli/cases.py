"""foothill cases."""

from pathlib import Path
from typing import Annotated

import typer

from foothill.cli import options, output
from foothill.golden import operators
from foothill.golden.cases import suite


def cases(
    operator: options.OperatorName,
    folder: Annotated[Path, typer.Option("--output", "-o", help="The folder to make.")],
    product: options.Product = None,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other values.")] = 0,
    rounding: Annotated[
        str | None, typer.Option(help="For AddRmsNormQuant: fused, the default, or stepwise.")
    ] = None,
) -> None:
    """Write a test suite for your own kernel: inputs, expected outputs and a manifest."""
    with options.chosen(product):
        written = suite.write(operators.named(operator), seed, folder, rounding)
    readings = sum(bool(case.readings) for case in written)
    kinds = f": {len(written) - readings} follow the page, and {readings} a reading of it"
    if not written[0].has_page:
        kinds = ""
    output.say(f"Wrote {len(written)} cases to {folder}{kinds}. See {folder / suite.MANIFEST}.")
