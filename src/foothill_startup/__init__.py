"""Makes the virtual npu device's torch_npu package importable, whatever PYTHONPATH holds.

foothill_startup.pth calls `install` as Python starts, but only under `foothill npu`. This is a
package of its own, so that it imports nothing of foothill, NumPy or PyTorch: a program may have
yet to set the variables that they read.

PYTEST_DONT_REWRITE: without this word, pytest warns that the package was imported too early.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from foothill_startup import triton_hook, usage

# `foothill npu` sets this to its own Python. foothill_startup.pth and npu-smi name it too.
VARIABLE = "FOOTHILL_NPU_PYTHON"

SITE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "foothill", "npu", "site")
PROGRAMS = os.path.join(SITE, "bin")
PACKAGES = ("torch_npu", "torchair", "sgl_kernel_npu", "tbe")

_SUBMODULES = tuple(f"{package}." for package in (*PACKAGES, "torch.npu"))


class _Finder:
    """It comes before sys.path, so it also hides the real packages of these names."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name in PACKAGES:
            return PathFinder.find_spec(name, [SITE])
        if name.startswith(_SUBMODULES) and PathFinder.find_spec(name, path) is None:
            usage.note_missing(name)  # Libraries swallow the ModuleNotFoundError.
        return None

    @staticmethod
    def find_distributions(context: Any = None) -> Iterator[Any]:
        name = getattr(context, "name", None)
        if name is None or name.lower().replace("-", "_") == "torch_npu":
            from foothill_startup.metadata import TorchNpu

            yield TorchNpu()


def first_on(variable: str, folder: str, default: str = "") -> str:
    """The value of a variable such as PATH, with `folder` moved to its front."""
    value = os.environ.get(variable, default)
    others = [entry for entry in value.split(os.pathsep) if entry != folder] if value else []
    return os.pathsep.join([folder, *others])


def install() -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    triton_hook.install()
    usage.install()
    if PROGRAMS not in os.get_exec_path():
        os.environ["PATH"] = first_on("PATH", PROGRAMS, os.defpath)
