"""Prepares Triton for npu tensors as soon as it is imported, and no sooner."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def _patch() -> None:
    importlib.import_module("foothill.npu.triton.patches").apply()


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name != "triton":
            return None
        later: list[Any] = sys.meta_path[sys.meta_path.index(_Finder) + 1 :]
        spec: Any = next(filter(None, (f.find_spec(name, path, target) for f in later)), None)
        # A mere folder of that name, such as Triton's cache, has no origin.
        if spec is None or spec.origin is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            if hasattr(module, "JITFunction"):
                _patch()

        spec.loader.exec_module = execute_and_patch
        found: ModuleSpec = spec
        return found


def install() -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
        if isinstance(getattr(sys.modules.get("triton"), "JITFunction", None), type):
            _patch()
