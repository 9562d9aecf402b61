"""What the commands' output and statuses have in common."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn, TextIO

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table

from foothill.core.errors import AclError
from foothill.golden import stored
from foothill.golden.files import safely


def escaped(text: str) -> str:
    """Escapes unprintable characters, which a name from a file may hold."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _discard(stream: TextIO) -> None:
    """Python would try the failed write again as it exits, and change the status."""
    with suppress(OSError, ValueError), open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def _write(stream: TextIO | None, text: str) -> None:
    """If nobody is listening any more, the command goes on to its own status."""
    if stream is None:
        return
    try:
        stream.write(text)
        stream.flush()
    except OSError as failure:
        _discard(stream)
        if stream is sys.stdout and not isinstance(failure, BrokenPipeError):
            fail(f"standard output cannot be written: {safely.reason(failure)}")


def say(*lines: str) -> None:
    """A terminal's encoding may lack accents."""
    text = "".join(f"{escaped(line)}\n" for line in lines)
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    _write(sys.stdout, text.encode(encoding, "backslashreplace").decode(encoding))


def say_verbatim(line: str) -> None:
    """Prints text unchanged, for a program to read."""
    _write(sys.stdout, f"{line}\n")


def say_json(content: Mapping[str, Any]) -> None:
    _write(sys.stdout, stored.as_json(content))


def warn(message: str) -> None:
    _write(sys.stderr, f"foothill: {escaped(message)}\n")


def kept_file(path: Path) -> str:
    return f"The file that had this name was not as foothill writes it, and is kept as {path}"


def fail(message: str) -> NoReturn:
    warn(message)
    raise SystemExit(2)


def table(label: str, *headings: str, justify: JustifyMethod = "right") -> Table:
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    result.add_column(label)
    for heading in headings:
        result.add_column(heading, justify=justify, no_wrap=True)
    return result


def show(content: Table) -> None:
    """A narrow terminal wraps the lines itself, so that no figure is ever cut short."""
    console = Console(highlight=False, markup=False, width=200)
    with console.capture() as drawn:
        console.print(content)
    _write(sys.stdout, drawn.get() + "\n")


def duration(seconds: float) -> str:
    value, unit = (seconds * 1e3, "ms") if seconds >= 1e-3 else (seconds * 1e6, "us")
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def bandwidth(size: int, seconds: float) -> str:
    return f"{size / seconds / 1e9:.1f}"


@contextmanager
def failures_exit() -> Iterator[None]:
    """Any failure gets one line and status 2. Python's own, 1, would read as a difference."""
    try:
        yield
    except SystemExit as ending:
        # Typer and Rich exit with 1 when the reader of --help has gone.
        if isinstance(ending.__context__, BrokenPipeError):
            raise SystemExit(2) from None
        raise
    except AclError as refusal:
        fail(str(refusal))
    except MemoryError as failure:
        fail(f"there is not enough memory: {failure}")
    except OSError as failure:
        _write(sys.stdout, "")  # reports the failure, if standard output caused it
        fail(str(failure))
    except Exception as failure:
        fail(f"internal error, which is a bug in foothill: {failure!r}")
