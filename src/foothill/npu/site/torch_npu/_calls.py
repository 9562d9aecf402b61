"""Puts the torch_npu calls in the package and in torch.ops, when the first one is looked up.

They cannot be imported with the package. That is imported by `import torch`, which may itself be
running inside one of the modules that the calls need.
"""

import functools
from types import ModuleType
from typing import Any

import torch

_NAMESPACES = ("npu", "atb")


def attach(package: ModuleType) -> None:
    @functools.cache
    def load() -> ModuleType:
        from foothill.npu import calls

        for name, value in calls.public_names().items():
            vars(package).setdefault(name, value)
        return calls

    def look_up(name: str) -> Any:
        if name == "__all__":
            return [each for each in list_names() if each.startswith("npu")]
        if name.startswith("__"):
            raise AttributeError(f"module 'torch_npu' has no attribute {name!r}")
        calls = load()
        if name not in vars(package):
            raise AttributeError(calls.missing_name_message(name))
        return vars(package)[name]

    def list_names() -> list[str]:
        load()
        return list(vars(package))

    class Namespace(torch._ops._OpNamespace):
        def __getattr__(self, name: str) -> Any:
            is_defined = torch._C._jit_get_schemas_for_operator(f"{self.name}::{name}")
            if not is_defined and not name.startswith("__"):
                load()
            return torch._ops._OpNamespace.__getattr__(self, name)

    vars(package).update(__getattr__=look_up, __dir__=list_names)
    for each in _NAMESPACES:
        getattr(torch.ops, each).__class__ = Namespace
