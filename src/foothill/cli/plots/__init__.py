"""What the commands' plots have in common. matplotlib is optional, and no screen is needed."""

import zlib
from pathlib import Path
from typing import Any

from foothill.cli import output
from foothill.core.errors import AclError, listing
from foothill.golden.files import safely

BLUE, ORANGE, RED, GREY = "#2a6fbb", "#f0b35a", "#c0262d", "#eef0f2"

_SUFFIXES = ".png", ".svg", ".pdf"


def check(path: Path) -> None:
    """Refuses a bad suffix or a missing matplotlib before any slow work starts."""
    if path.suffix.lower() not in _SUFFIXES:
        raise AclError(f"--plot is {path}; it must end in {listing(_SUFFIXES)}")
    figure(1, 1)


def figure(width: float, height: float) -> Any:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise AclError("--plot needs matplotlib; install it, or foothill's `plot` extra") from None
    return Figure((width, height), dpi=100, layout="constrained")


def drawable(text: str) -> str:
    """A control character would make an SVG file invalid, and the font lacks many scripts."""
    from matplotlib import font_manager

    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    shown = output.escaped(text)
    return "".join(c if font.get_char_index(ord(c)) else ascii(c)[1:-1] for c in shown)


def _sealed(picture: bytes) -> bytes:
    """Appends a checksum, in a line that viewers of all three formats ignore.

    It tells an untouched plot, which may be replaced, from an annotated one, which must be kept.
    """
    return picture + b"<!-- foothill %08x -->\n" % zlib.crc32(picture)


def _is_unedited(path: Path) -> bool:
    content = path.read_bytes()
    return content == _sealed(content[: -len(_sealed(b""))])


def save(drawn: Any, path: Path) -> None:
    def write(draft: Path) -> None:
        drawn.savefig(draft)
        draft.write_bytes(_sealed(draft.read_bytes()))

    kept = safely.write_file(path, write, _is_unedited)
    if kept:
        output.warn(output.kept_file(kept))
