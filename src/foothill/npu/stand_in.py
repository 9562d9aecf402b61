"""Makes `import torch_npu` and `torch.ops.npu` offer foothill's calls, on host tensors.

There is one rule for mocks: what a suite has set itself stays, and everything else computes.
"""

import functools
import importlib
import inspect
import sys
from collections.abc import Collection, Iterator, Mapping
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
    """A torch_npu module. It asks its fallback for any name that it lacks."""

    def __getattr__(self, name: str) -> Any:
        fallback = vars(self).get("_fallback")
        if fallback is not None and not name.startswith("__"):
            found = _entry(fallback, name, getattr)
            if found is not _UNSET:
                return found
        raise AttributeError(
            f"{table.missing_name_message(name)}, or pass it in install_npu(fallback=...)"
        )


def _is_mock(value: object) -> bool:
    return isinstance(value, mock.NonCallableMock)


def _entry(holder: Any, name: str, get: Any) -> Any:
    return holder.get(name, _UNSET) if isinstance(holder, Mapping) else get(holder, name, _UNSET)


def _is_configured(made_up: Any) -> bool:
    has_behaviour = made_up.side_effect is not None or made_up._mock_wraps is not None
    return has_behaviour or made_up._mock_return_value is not mock.DEFAULT


def _is_blank(value: Any) -> bool:
    """Whether this is a mock, and all that it holds has been made up too."""
    if not _is_mock(value) or value.side_effect is not None:
        return value is mock.DEFAULT
    has_attributes = vars(value).keys() - vars(mock.MagicMock()).keys()
    held = [value._mock_return_value, *value._mock_children.values()]
    return not has_attributes and all(map(_is_blank, held))


def _forget_made_up_result(made_up: Any) -> None:
    """Calling a mock gives it a return value, which the suite has not set."""
    computes = "_execute_mock_call" in vars(made_up)
    if made_up.called and not computes and _is_blank(made_up._mock_return_value):
        made_up.return_value = mock.DEFAULT


def _set_by_the_suite(holder: Any, name: str) -> Any:
    """The suite's own value, or _UNSET. What a mock has made up counts once it is configured."""
    value = _entry(holder, name, inspect.getattr_static)
    if value is _UNSET and _is_mock(holder) and _is_mock(child := holder._mock_children.get(name)):
        _forget_made_up_result(child)
        return child if _is_configured(child) else _UNSET
    is_real = value is NAMES[name] or isinstance(value, OpOverloadPacket | Deferred)
    return _UNSET if is_real else value


def _compute_until_configured(made_up: Any, function: Any) -> None:
    """Not by `wraps`, with which newer Pythons ignore `made_up.return_value.shape = ...`."""
    as_a_mock = functools.partial(type(made_up)._execute_mock_call, made_up)

    def call(*args: Any, **kwargs: Any) -> Any:
        return (as_a_mock if _is_configured(made_up) else function)(*args, **kwargs)

    vars(made_up)["_execute_mock_call"] = call


def in_place_of(made_up: Any, name: str) -> Any:
    """What to offer where a mock has made up one of `NAMES`.

    A call stays a mock, so a test can still set its return value or ask whether it was called.
    """
    if name in table.CONSTANTS:
        return NAMES[name]
    _compute_until_configured(made_up, function := NAMES[name])
    for overload in table.CALLS[function.__name__].overloads:
        if overload.key not in vars(made_up) and hasattr(made_up, overload.key):
            _compute_until_configured(getattr(made_up, overload.key), vars(function)[overload.key])
    return made_up


def _offer(holder: Any, name: str, fallback: Any = None) -> None:
    """Makes one name compute, unless the suite has set it in `holder` or in `fallback`."""
    if _set_by_the_suite(holder, name) is not _UNSET:
        return
    if fallback is not None and (value := _set_by_the_suite(fallback, name)) is not _UNSET:
        setattr(holder, name, value)
    elif _is_mock(holder) and name in table.FUNCTIONS and hasattr(holder, name):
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
    for name in table.IN_TORCH_NPU:
        _offer(module, name, fallback)
    if not hasattr(module, "atb"):
        module.atb = ModuleType("torch_npu.atb")
    for name in table.IN_ATB:
        _offer(module.atb, name)
    equip_namespaces()


def _namespace_of(name: str) -> Any:
    return getattr(torch.ops, table.CALLS[name].overloads[0].namespace)


def equip_namespaces() -> None:
    for name in table.CALLS:
        if not isinstance(namespace := _namespace_of(name), _OpNamespace):
            _offer(namespace, name)


def mocked_calls(holders: Collection[Any]) -> Iterator[str]:
    """The calls that the suite has defined itself, or has set in one of these modules or mocks."""
    yield from (name for name, call in table.CALLS.items() if call.is_stubbed())
    for holder in holders:
        present = vars(holder).keys() | (holder._mock_children if _is_mock(holder) else ())
        for name in table.FUNCTIONS.keys() & present:
            if _set_by_the_suite(holder, name) is not _UNSET:
                yield name


class DeferringNamespace(_OpNamespace):
    """torch.ops.npu while pytest collects. It defines an operator only when that is first called.

    PyTorch lets a name be defined only once, so this leaves it free for a suite's own definition.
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
