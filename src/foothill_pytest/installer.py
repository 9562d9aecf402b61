"""Keeps the four released torch_npu calls computing while a suite installs its own mocks.

Until collection ends, whatever a conftest or a test module assigns to them is overridden. From then
on, each new torch_npu module gets the calls once, so that a test's own patch stays in place.
"""

import builtins
import contextlib
import importlib
import sys
from collections.abc import Callable, Generator
from typing import Any

import pytest
import torch

from foothill.core.errors import AclError
from foothill.npu import stand_in


class Installer:
    def __init__(self) -> None:
        self._is_collecting, self._is_in_a_test = True, False
        # What has been given the calls, by identity. Holding each object keeps its id unique.
        self._modules: dict[int, Any] = {}
        self._namespaces: dict[int, Any] = {}
        self._follow()
        # An import may come right after a mock is installed, with no pytest hook in between.
        # Statements go through __import__. importlib.import_module goes through _gcd_import, even
        # where a library took its reference to import_module before pytest started.
        self._patches = pytest.MonkeyPatch()
        bootstrap = vars(importlib)["_bootstrap"]
        for holder, name in [(builtins, "__import__"), (bootstrap, "_gcd_import")]:
            self._patches.setattr(holder, name, self._following(getattr(holder, name)))

    def _following(self, importer: Callable[..., Any]) -> Callable[..., Any]:
        def follow_then_import(name: str, *args: Any, **kwargs: Any) -> Any:
            if isinstance(name, str) and name.partition(".")[0] == "torch_npu":
                self._follow()
            return importer(name, *args, **kwargs)

        return follow_then_import

    def _follow(self) -> None:
        """Gives the calls to the module that an import would find now."""
        module = sys.modules.setdefault("torch_npu", stand_in.new_module())
        # None is how a suite makes the import raise, as it does where torch_npu is not installed.
        if module is None or (id(module) in self._modules and not self._is_collecting):
            return
        # A module that a test installs in its own body is that test's patch, stubs included.
        overrides = not self._is_in_a_test
        stand_in.equip(module, overrides=overrides)
        self._modules[id(module)] = module
        if self._is_collecting or id(torch.ops.npu) not in self._namespaces:
            self._equip_operators(overrides)

    def _equip_operators(self, overrides: bool) -> None:
        stand_in.equip_operators(overrides=overrides)
        self._namespaces[id(torch.ops.npu)] = torch.ops.npu

    def _override_assignments(self) -> None:
        # The real torch_npu is refused by each test, which reports it better than a hook can.
        with contextlib.suppress(AclError):
            self._follow()
            # A test module may still hold a mock that a later one has replaced.
            for module in self._modules.values():
                stand_in.equip(module)
        self._equip_operators(overrides=True)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        """A test module is about to be imported, and may use the calls as it loads."""
        if self._is_collecting and isinstance(collector, pytest.Module):
            with contextlib.suppress(AclError):
                self._follow()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self) -> None:
        self._override_assignments()
        self._is_collecting = False

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        self._follow()  # a fixture may have installed a mock
        self._is_in_a_test = True
        try:
            return (yield)
        finally:
            self._is_in_a_test = False

    def pytest_unconfigure(self) -> None:
        self._patches.undo()
