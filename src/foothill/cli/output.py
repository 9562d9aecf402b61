"""What the commands' output has in common."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from foothill.errors import AclError

console = Console(highlight=False, markup=False)


def table(label: str, *figures: str) -> Table:
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    result.add_column(label)
    for heading in figures:
        result.add_column(heading, justify="right", no_wrap=True)
    return result


def show(content: Table) -> None:
    """A narrow terminal wraps the lines itself, so that no figure is ever cut short."""
    Console(highlight=False, markup=False, width=200).print(content)
    console.print()


def duration(seconds: float) -> str:
    value, unit = (seconds * 1e3, "ms") if seconds >= 1e-3 else (seconds * 1e6, "us")
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def bandwidth(size: int, seconds: float) -> str:
    return f"{size / seconds / 1e9:.1f}"


@contextmanager
def refusals_exit() -> Iterator[None]:
    """Bad input gets one line and status 2."""
    try:
        yield
    except AclError as refusal:
        typer.echo(f"foothill: {refusal}", err=True)
        raise typer.Exit(2) from None
