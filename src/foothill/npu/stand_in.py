"""Makes `import torch_npu` and `torch.ops.npu` offer foothill's four calls."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from foothill.core.errors import AclError, listing
from foothill.npu.npu_calls import SCHEMAS, TYPE_NUMBERS
from foothill.torch.tracing import refusals_break_the_graph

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
    return torch.library.Library("npu", "FRAGMENT")


@functools.cache
def _operator(name: str) -> Any:
    """Defines npu::NAME and returns it, or returns None if the suite has defined it already."""
    if torch._C._jit_get_schemas_for_operator(f"npu::{name}"):
        return None
    _library().define(name + SCHEMAS[_CALLS[name]])
    _library().impl(name, refusals_break_the_graph()(_CALLS[name]), "CompositeImplicitAutograd")
    # The suite may have mocked torch.ops.npu, or this name in it. A new namespace has neither.
    return getattr(torch._ops._OpNamespace("npu"), name)


def _computing_operator(name: str) -> Any:
    """npu::NAME, or None if a call to it would reach a stub that the suite has registered."""
    operator, has_kernel = _operator(name), torch._C._dispatch_has_kernel_for_dispatch_key
    if operator is None or any(has_kernel(f"npu::{name}", key) for key in ("CPU", "CUDA")):
        return None
    return operator


def _function(name: str) -> Callable[..., Any]:
    """torch_npu.NAME. Graph passes compare a node's target with its `default` overload."""
    function, operator = _CALLS[name], _computing_operator(name)
    vars(function).update(
        default=operator.default if operator else function, overloads=lambda: ["default"]
    )
    return function


def _names_to_set(holder: Any, overrides: bool) -> list[str]:
    # A mock lists only the attributes that have been assigned or used.
    return [name for name in _CALLS if overrides or name not in dir(holder)]


def equip_operators(*, overrides: bool = True) -> None:
    """Gives torch.ops.npu the four calls. Without `overrides`, it keeps any that it has."""
    namespace = torch.ops.npu
    is_mocked = not isinstance(namespace, torch._ops._OpNamespace)
    for name in _names_to_set(namespace, overrides):
        operator = None if is_mocked else _computing_operator(name)
        setattr(namespace, name, operator or _function(name))


def _set_type_numbers(module: Any) -> None:
    """A value that the suite has stated stays, but not one that a mock makes up on demand.

    The calls take these as arguments, and PyTorch would read a MagicMock as 1, which is int8.
    """
    fallback = vars(module).get("_fallback")
    for name, number in TYPE_NUMBERS.items():
        if inspect.getattr_static(module, name, number) is not number:
            continue
        if isinstance(fallback, Mapping):
            setattr(module, name, fallback.get(name, number))
        else:
            is_stated = inspect.getattr_static(fallback, name, None) is not None
            setattr(module, name, getattr(fallback, name) if is_stated else number)


def equip(module: Any, fallback: Any = None, *, overrides: bool = True) -> None:
    """Gives a module or a mock the four calls. Without `overrides`, it keeps any that it has."""
    if path := vars(module).get("__file__"):
        raise AclError(f"the real torch_npu is imported already, from {path}; use that instead")
    if fallback is not None and type(module) is SimpleNamespace:
        raise AclError("fallback cannot extend a torch_npu that is a SimpleNamespace; add to it")
    for name in _names_to_set(module, overrides):
        setattr(module, name, _function(name))
    # importlib.util.find_spec raises for a loaded module that has none.
    if not getattr(module, "__spec__", None):
        module.__spec__ = ModuleSpec("torch_npu", None)
    if fallback is not None:
        vars(module)["_fallback"] = fallback
        if type(module) is ModuleType:
            module.__class__ = _StandIn
    _set_type_numbers(module)


def new_module() -> ModuleType:
    """An empty stand-in, for `equip`."""
    return _StandIn("torch_npu")


def install(fallback: Any) -> ModuleType:
    module = sys.modules.get("torch_npu") or new_module()
    equip(module, fallback)
    equip_operators()
    sys.modules["torch_npu"] = module
    return module
