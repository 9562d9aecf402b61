"""Makes `import torch_npu` and `torch.ops.npu` offer foothill's calls, on host tensors.

The four released calls compute whatever a suite has mocked. Every other name gives way to a mock,
to a fallback, and to the suite's own operator of that name.
"""

import functools
import importlib
import inspect
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
from torch.library import Library

from foothill.core.errors import AclError
from foothill.npu import calls
from foothill.npu.calls.declaration import device_is_on
from foothill.npu.calls.released_operators import ReleasedOperator
from foothill.npu.calls.type_numbers import TYPE_NUMBERS


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if not name.startswith("__") and (found := _from_fallback(self, name)):
            return found[0]
        raise AttributeError(
            f"{calls.missing_name_message(name)}, or pass it in install_npu(fallback=...)"
        )


def _from_fallback(module: ModuleType, name: str) -> list[Any]:
    """A list of one, or of none."""
    fallback = vars(module).get("_fallback")
    if isinstance(fallback, Mapping):
        return [fallback[name]] if name in fallback else []
    return [getattr(fallback, name)] if fallback is not None and hasattr(fallback, name) else []


def _released() -> dict[str, ReleasedOperator]:
    operators = calls.registered().items()
    return {name: each for name, each in operators if isinstance(each, ReleasedOperator)}


def _released_to_set(holder: Any, overrides: bool) -> dict[str, ReleasedOperator]:
    # A mock lists only the attributes that have been assigned or used.
    chosen = {
        name: each for name, each in _released().items() if overrides or name not in dir(holder)
    }
    for each in chosen.values():
        each.look_up()  # the suite may have registered a stub since
    return chosen


@functools.cache
def _give_way_to_later_definitions() -> None:
    """PyTorch refuses to define a name twice, so foothill's must go just before a suite's comes."""
    define: Any = Library.define
    yielding = {
        each.qualified_name: each
        for name, each in calls.registered().items()
        if name not in _released()
    }

    @functools.wraps(define)
    def withdraw_then_define(self: Library, schema: str, *args: Any, **kwargs: Any) -> Any:
        name = schema.partition("(")[0].rpartition("::")[2].partition(".")[0].strip()
        if device_is_on() or not (operator := yielding.get(f"{self.ns}::{name}")):
            return define(self, schema, *args, **kwargs)
        operator.withdraw()
        defined = define(self, schema, *args, **kwargs)
        operator.look_up()
        return defined

    Library.define = withdraw_then_define  # type: ignore[method-assign]


def equip_operators(*, overrides: bool = True) -> None:
    """Gives torch.ops.npu the calls. Without `overrides`, it keeps any released one that it has."""
    _give_way_to_later_definitions()
    namespace = torch.ops.npu
    is_mocked = not isinstance(namespace, torch._ops._OpNamespace)
    for name, each in _released_to_set(namespace, overrides).items():
        setattr(
            namespace, name, each.packet if each.is_computing and not is_mocked else each.function
        )


def _offer_other_names(module: Any) -> None:
    """Sets each name beyond the released ones, unless a mock or the fallback has it."""
    for name, value in calls.public_names().items():
        if name in TYPE_NUMBERS or name in _released():
            continue
        if vars(module).get(name) is value and _from_fallback(module, name):
            delattr(module, name)
        elif not hasattr(module, name):
            setattr(module, name, value)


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
    """Gives a module or a mock the calls. Without `overrides`, it keeps all that it has."""
    if path := vars(module).get("__file__"):
        raise AclError(f"the real torch_npu is imported already, from {path}; use that instead")
    if fallback is not None and type(module) is SimpleNamespace:
        raise AclError("fallback cannot extend a torch_npu that is a SimpleNamespace; add to it")
    for name, each in _released_to_set(module, overrides).items():
        setattr(module, name, each.function)
    # importlib.util.find_spec raises for a loaded module that has none.
    if not getattr(module, "__spec__", None):
        module.__spec__ = ModuleSpec("torch_npu", None)
    if fallback is not None:
        vars(module)["_fallback"] = fallback
        if type(module) is ModuleType:
            module.__class__ = _StandIn
    _set_type_numbers(module)
    _offer_other_names(module)


def new_module() -> ModuleType:
    """An empty stand-in, for `equip`."""
    return _StandIn("torch_npu")


def install(fallback: Any) -> ModuleType:
    if device_is_on():
        return importlib.import_module("torch_npu")
    module = sys.modules.get("torch_npu") or new_module()
    equip(module, fallback)
    equip_operators()
    sys.modules["torch_npu"] = module
    return module
