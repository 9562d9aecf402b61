"""What the commands' plots have in common. matplotlib is optional, and no screen is needed."""

from pathlib import Path
from typing import Any

from foothill.errors import AclError, listing
from foothill.golden.files import safely

BLUE, ORANGE, RED, GREY = "#2a6fbb", "#f0b35a", "#c0262d", "#eef0f2"

_SUFFIXES = ".png", ".svg", ".pdf"


def check(path: Path) -> None:
    """Fails now, and not after the work."""
    if path.suffix.lower() not in _SUFFIXES:
        raise AclError(f"--plot is {path}; it must end in {listing(_SUFFIXES)}")
    figure(1, 1)


def figure(width: float, height: float) -> Any:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise AclError("--plot needs matplotlib; install it, or foothill's `plot` extra") from None
    return Figure((width, height), dpi=100, layout="constrained")


def save(drawn: Any, path: Path) -> None:
    with safely.writing(path) as draft:
        drawn.savefig(draft)
