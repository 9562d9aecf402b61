"""What the commands' output has in common."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import typer
from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table

from foothill.errors import AclError
from foothill.golden import stored


def _printable(text: str) -> str:
    """A name from a file may hold anything, and a terminal's encoding may lack accents."""
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    encoding = sys.stdout.encoding or "ascii"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def say(*lines: str) -> None:
    for line in lines:
        typer.echo(_printable(line))


def say_json(content: Mapping[str, Any]) -> None:
    typer.echo(stored.as_json(content), nl=False)


def table(label: str, *headings: str, justify: JustifyMethod = "right") -> Table:
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    result.add_column(label)
    for heading in headings:
        result.add_column(heading, justify=justify, no_wrap=True)
    return result


def show(content: Table) -> None:
    """A narrow terminal wraps the lines itself, so that no figure is ever cut short."""
    Console(highlight=False, markup=False, width=200).print(content)
    say("")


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
    except (AclError, MemoryError, OSError) as failure:
        cause = "there is not enough memory: " if isinstance(failure, MemoryError) else ""
        typer.echo(_printable(f"foothill: {cause}{failure}"), err=True)
        raise typer.Exit(2) from None
