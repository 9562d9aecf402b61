"""What the package's modules say about a name that they lack. Nothing is mocked."""

import sys
from importlib.machinery import PathFinder
from typing import NoReturn

from foothill_startup import usage

# How the names begin for which Python, pytest and IPython probe any object.
_PROBES = "__", "_mock_", "_pytest", "_ipython_", "_repr_"


def note_missing(module: str, name: str) -> None:
    # `from package import submodule` looks for an attribute first.
    folders = getattr(sys.modules.get(module), "__dict__", {}).get("__path__", [])
    if not name.startswith(_PROBES) and PathFinder.find_spec(name, folders) is None:
        usage.note_missing(f"{module}.{name}")


def missing(module: str, name: str) -> NoReturn:
    note_missing(module, name)
    raise AttributeError(f"foothill's virtual npu device does not provide {module}.{name}")
