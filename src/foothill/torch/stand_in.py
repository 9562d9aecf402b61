"""Makes `import torch_npu` and `torch.ops.npu` offer foothill's four calls."""

import functools
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any, cast

import torch

from foothill.errors import AclError, listing
from foothill.torch.npu_calls import SCHEMAS

_CALLS = {function.__name__: function for function in SCHEMAS}


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if not name.startswith("__") and (found := _from_fallback(self, name)):
            return found[0]
        raise AttributeError(
            f"foothill's stand-in for torch_npu has no {name!r}; it has {listing(_CALLS, 'and')}, "
            "and install_npu(fallback=...) can supply more"
        )


def _from_fallback(module: ModuleType, name: str) -> list[Any]:
    """A list of one, or of none."""
    fallback = vars(module).get("_fallback")
    if isinstance(fallback, Mapping):
        return [fallback[name]] if name in fallback else []
    return [getattr(fallback, name)] if fallback is not None and hasattr(fallback, name) else []


@functools.cache
def _library() -> torch.library.Library:
    """Cached, since its operators last only as long as it does."""
    library = torch.library.Library("npu", "FRAGMENT")
    for function, schema in SCHEMAS.items():
        if not torch._C._jit_get_schemas_for_operator(f"npu::{function.__name__}"):
            library.define(function.__name__ + schema)
            library.impl(function.__name__, function, "CompositeImplicitAutograd")
    return library


def _install_operators() -> None:
    defined = _library()._op_defs
    is_mocked = not isinstance(torch.ops.npu, torch._ops._OpNamespace)
    for name, function in _CALLS.items():
        if is_mocked or f"npu::{name}" not in defined:  # the suite has a stub of its own
            setattr(torch.ops.npu, name, function)


def install_npu(fallback: Any = None) -> ModuleType:
    """Returns the module that `import torch_npu` now gives.

    `fallback` supplies other names, as its attributes or, for a mapping, its keys. If torch_npu is
    a mock already, it gets the four calls and keeps the rest.
    """
    module: Any = sys.modules.get("torch_npu") or _StandIn("torch_npu")
    if path := vars(module).get("__file__"):
        raise AclError(f"the real torch_npu is imported already, from {path}; use that instead")
    if fallback is not None and type(module) is SimpleNamespace:
        raise AclError("fallback cannot extend a torch_npu that is a SimpleNamespace; add to it")
    _install_operators()
    for name, function in _CALLS.items():
        setattr(module, name, function)
    # importlib.util.find_spec raises for a loaded module that has none.
    if not getattr(module, "__spec__", None):
        module.__spec__ = ModuleSpec("torch_npu", None)
    if fallback is not None:
        vars(module)["_fallback"] = fallback
        if type(module) is ModuleType:
            module.__class__ = _StandIn
    sys.modules["torch_npu"] = module
    return cast(ModuleType, module)
