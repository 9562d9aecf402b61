"""Puts the torch_npu calls in the package and in torch.ops, when the first one is looked up.

They cannot be imported with the package. That is imported by `import torch`, which may itself be
running inside one of the modules that the calls need.
"""

import functools
from types import ModuleType
from typing import Any

import torch

from . import atb
from ._missing import missing, note_missing

_NAMESPACES = ("npu", "atb")


def attach(package: ModuleType) -> None:
    @functools.cache
    def load() -> ModuleType:
        from foothill.npu.calls import table

        for namespace in _NAMESPACES:
            getattr(torch.ops, namespace).__class__ = torch._ops._OpNamespace
        table.define_operators()
        for module, values in [(package, table.IN_TORCH_NPU), (atb, table.IN_ATB)]:
            for name, value in values.items():
                vars(module).setdefault(name, value)
        return table

    def look_up(name: str) -> Any:
        if name == "__all__":
            return [public for public in list_names() if public.startswith("npu")]
        if name.startswith("__"):
            raise AttributeError(f"module 'torch_npu' has no attribute {name!r}")
        table = load()
        if name not in vars(package):
            note_missing(package.__name__, name)
            raise AttributeError(table.missing_name_message(name))
        return vars(package)[name]

    def look_up_in_atb(name: str) -> Any:
        if not name.startswith("__"):
            load()
        return vars(atb)[name] if name in vars(atb) else missing(atb.__name__, name)

    def list_names(module: ModuleType = package) -> list[str]:
        load()
        return list(vars(module))

    class Namespace(torch._ops._OpNamespace):
        def __getattr__(self, name: str) -> Any:
            is_defined = torch._C._jit_get_schemas_for_operator(f"{self.name}::{name}")
            if not is_defined and not name.startswith("__"):
                load()
            return torch._ops._OpNamespace.__getattr__(self, name)

    vars(package).update(__getattr__=look_up, __dir__=list_names)
    vars(atb).update(__getattr__=look_up_in_atb, __dir__=lambda: list_names(atb))
    for namespace in _NAMESPACES:
        getattr(torch.ops, namespace).__class__ = Namespace
