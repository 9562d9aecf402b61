"""Gives the calls to whatever torch_npu a suite installs, and says which ones stayed mocked."""

import contextlib
import sys
from collections.abc import Generator
from typing import Any
from unittest import mock

import pytest
import torch
from torch._ops import _OpNamespace

from foothill.core.errors import AclError
from foothill.npu import stand_in
from foothill.npu.calls import table


class Installer:
    def __init__(self) -> None:
        self._mocked: set[str] = set()
        self._equip()
        self._set_namespace_class(stand_in.DeferringNamespace)
        # A mock may be installed and used with no hook in between, as in the body of a test.
        self._patches = pytest.MonkeyPatch()
        make_up = mock.NonCallableMock.__getattr__

        def make_up_or_compute(holder: Any, name: str) -> Any:
            made_up = make_up(holder, name)
            if name in stand_in.NAMES and any(holder is other for other in _holders()):
                return stand_in.in_place_of(made_up, name)
            return made_up

        self._patches.setattr(mock.NonCallableMock, "__getattr__", make_up_or_compute)

    def _set_namespace_class(self, namespace_class: type) -> None:
        for namespace in _holders()[1:]:
            if isinstance(namespace, _OpNamespace):
                namespace.__class__ = namespace_class

    def _equip(self) -> Any:
        """Returns the module that an import would find now."""
        module = sys.modules.setdefault("torch_npu", stand_in.StandIn("torch_npu"))
        # None is how a suite makes the import raise, as it does where torch_npu is not installed.
        stand_in.equip_namespaces() if module is None else stand_in.equip(module)
        return module

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        """A test module is about to be imported, and may use the calls as it loads."""
        # The real torch_npu is refused by each test, which reports it better than a hook can.
        if isinstance(collector, pytest.Module):
            with contextlib.suppress(AclError):
                self._equip()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self) -> None:
        self._set_namespace_class(_OpNamespace)
        table.define_operators()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        module = self._equip()  # a fixture may have installed a mock
        try:
            return (yield)
        finally:
            # Through the report, which also reaches pytest-xdist's main process.
            item.stash[_MOCKED] = list(stand_in.mocked_calls(module))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        report.foothill_mocked = item.stash.get(_MOCKED, [])
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._mocked.update(getattr(report, "foothill_mocked", ()))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._mocked:
            names = ", ".join(sorted(self._mocked))
            terminalreporter.write_line(f"foothill: these torch_npu calls stayed mocked: {names}")

    def pytest_unconfigure(self) -> None:
        self._patches.undo()


_MOCKED = pytest.StashKey[list[str]]()


def _holders() -> list[Any]:
    """torch_npu, and then each namespace of torch.ops that has calls."""
    namespaces = [getattr(torch.ops, name) for name in stand_in.NAMESPACES]
    return [sys.modules.get("torch_npu"), *namespaces]
