"""Makes `import torch_npu` and `torch.ops.npu` offer foothill's calls, on host tensors.

There is one rule for mocks: what a suite has set itself stays, and everything else computes.
"""

import importlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch._ops import OpOverloadPacket, _OpNamespace

from foothill.core.errors import AclError
from foothill.npu.calls import table
from foothill.npu.calls.overload import device_is_on
from foothill.npu.calls.registration import Deferred

NAMESPACES = "npu", "atb"
NAMES = table.FUNCTIONS | table.CONSTANTS
_UNSET = object()


class StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        fallback = vars(self).get("_fallback")
        if fallback is not None and not name.startswith("__"):
            found = _entry(fallback, name, getattr)
            if found is not _UNSET:
                return found
        raise AttributeError(
            f"{table.missing_name_message(name)}, or pass it in install_npu(fallback=...)"
        )


def _entry(holder: Any, name: str, get: Any) -> Any:
    return holder.get(name, _UNSET) if isinstance(holder, Mapping) else get(holder, name, _UNSET)


def _set_by_the_suite(holder: Any, name: str) -> Any:
    """The suite's own value, or _UNSET. What a mock makes up counts once it is configured."""
    value = _entry(holder, name, inspect.getattr_static)
    if value is _UNSET and isinstance(holder, mock.NonCallableMock):
        child = holder._mock_children.get(name)
        is_mock = isinstance(child, mock.NonCallableMock)
        if is_mock and (child.side_effect or child._mock_return_value is not mock.DEFAULT):
            return child
    return _UNSET if value is NAMES[name] or isinstance(value, OpOverloadPacket) else value


def in_place_of(made_up: Any, name: str) -> Any:
    """What to offer where a mock has made up one of `NAMES`.

    A call stays a mock that wraps foothill's function, so a test can still set its return value or
    ask whether it was called.
    """
    if name in table.CONSTANTS:
        return NAMES[name]
    made_up._mock_wraps = NAMES[name]
    return made_up


def _offer(holder: Any, name: str, fallback: Any = None) -> None:
    if _set_by_the_suite(holder, name) is not _UNSET:
        return
    if fallback is not None and (value := _set_by_the_suite(fallback, name)) is not _UNSET:
        setattr(holder, name, value)
    elif (
        isinstance(holder, mock.NonCallableMock)
        and name in table.FUNCTIONS
        and hasattr(holder, name)
    ):
        in_place_of(getattr(holder, name), name)
    else:
        setattr(holder, name, NAMES[name])


def equip(module: Any, fallback: Any = None) -> None:
    """Gives the calls to a module or a mock, and to any mock of torch.ops.npu or torch.ops.atb."""
    if path := vars(module).get("__file__"):
        raise AclError(f"the real torch_npu is imported already, from {path}; use that instead")
    if fallback is not None and type(module) is SimpleNamespace:
        raise AclError("fallback cannot extend a torch_npu that is a SimpleNamespace; add to it")
    # importlib.util.find_spec raises for a loaded module that has none.
    if not getattr(module, "__spec__", None):
        module.__spec__ = ModuleSpec("torch_npu", None)
    if fallback is not None:
        vars(module)["_fallback"] = fallback
        if type(module) is ModuleType:
            module.__class__ = StandIn
    for name in NAMES:
        _offer(module, name, fallback)
    equip_namespaces()


def _namespace_of(name: str) -> Any:
    return getattr(torch.ops, table.CALLS[name].overloads[0].namespace)


def equip_namespaces() -> None:
    for name in table.CALLS:
        if not isinstance(namespace := _namespace_of(name), _OpNamespace):
            _offer(namespace, name)


def mocked_calls(module: Any) -> Iterator[str]:
    """The calls that do not compute, since the suite has set or defined them itself."""
    for name, call in table.CALLS.items():
        holders = module, _namespace_of(name)
        if call.is_stubbed() or any(_set_by_the_suite(h, name) is not _UNSET for h in holders):
            yield name


class DeferringNamespace(_OpNamespace):
    """Offers each call without defining it yet. PyTorch lets a name be defined only once, so this
    leaves the name free for a suite's own definition until the call is first used.
    """

    def __getattr__(self, name: str) -> Any:
        call = table.CALLS.get(name)
        if call and call.overloads[0].namespace == self.name and not call.is_defined():
            return Deferred(call.packet)
        return _OpNamespace.__getattr__(self, name)


def install(fallback: Any) -> ModuleType:
    if device_is_on():
        return importlib.import_module("torch_npu")
    module = sys.modules.get("torch_npu") or StandIn("torch_npu")
    equip(module, fallback)
    table.define_operators()
    sys.modules["torch_npu"] = module
    return module
