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
from foothill.npu.calls.overload import device_is_on


class Installer:
    def __init__(self) -> None:
        if device_is_on():
            raise AclError("under `foothill npu` the calls compute already; drop this option")
        self._mocked: set[str] = set()
        # By id, the mocks that have been asked for a call since the last report.
        self._asked: dict[int, Any] = {}
        self._equip()
        _set_namespace_class(stand_in.DeferringNamespace)
        self._patches = pytest.MonkeyPatch()
        self._watch_mocks()

    def _watch_mocks(self) -> None:
        """A test may install a mock, use it and remove it, with no hook of pytest's in between."""
        make_up, start_patch = mock.NonCallableMock.__getattr__, mock._patch.__enter__

        def make_up_or_compute(holder: Any, name: str) -> Any:
            is_installed = any(holder is installed for installed in _holders())
            # `patch("project.torch_npu")` makes a mock that sys.modules never holds, so any mock
            # is given the names that only torch_npu would have.
            if not (is_installed or (name in table.CALLS and "npu_" in name)):
                return make_up(holder, name)
            self._asked[id(holder)] = holder
            made_up = make_up(holder, name)
            return stand_in.in_place_of(made_up, name) if name in stand_in.NAMES else made_up

        def note_and_start(patch: Any) -> Any:
            if patch.attribute in table.FUNCTIONS:
                self._mocked.add(patch.attribute)
            return start_patch(patch)

        def patch_and_equip(patch: Any) -> None:
            patch_dict(patch)
            if patch.in_dict is sys.modules and "torch_npu" in dict(patch.values):
                self._equip()

        patch_dict = vars(mock._patch_dict)["_patch_dict"]
        self._patches.setattr(mock._patch_dict, "_patch_dict", patch_and_equip)
        self._patches.setattr(mock.NonCallableMock, "__getattr__", make_up_or_compute)
        self._patches.setattr(mock._patch, "__enter__", note_and_start)

    def _equip(self) -> None:
        module = sys.modules.setdefault("torch_npu", stand_in.StandIn("torch_npu"))
        # None is how a suite makes the import raise, as it does where torch_npu is not installed.
        if module is None:
            stand_in.equip_namespaces()
        else:
            stand_in.equip(module)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        """A test module is about to be imported, and may use the calls as it loads."""
        # If the real torch_npu is loaded, let each test report that. Here it would crash pytest.
        if isinstance(collector, pytest.Module):
            with contextlib.suppress(AclError):
                self._equip()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self) -> None:
        _set_namespace_class(_OpNamespace)
        table.define_operators()

    @pytest.hookimpl(trylast=True, wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        self._equip()  # a fixture may have installed a mock
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        """The names travel in the report, which also reaches pytest-xdist's main process."""
        report = yield
        if call.when == "call":  # the fixtures' mocks are still in place
            holders = [holder for holder in _holders() if holder is not None]
            self._mocked.update(stand_in.mocked_calls([*holders, *self._asked.values()]))
            self._asked.clear()
            report.foothill_mocked = sorted(self._mocked)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._mocked.update(getattr(report, "foothill_mocked", ()))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._mocked:
            names = ", ".join(sorted(self._mocked))
            terminalreporter.write_line(f"foothill: these torch_npu calls stayed mocked: {names}")
        failures = [*terminalreporter.getreports("failed"), *terminalreporter.getreports("error")]
        if any("has no attribute 'npu'" in report.longreprtext for report in failures):
            hint = "--foothill-npu gives no device; for that, run `foothill npu pytest`"
            terminalreporter.write_line(f"foothill: {hint}")

    def pytest_unconfigure(self) -> None:
        self._patches.undo()


def _holders() -> list[Any]:
    """torch_npu, and then each namespace of torch.ops that has calls."""
    # With getattr, a mock of torch.ops would be asked, and would call this again.
    return [sys.modules.get("torch_npu"), *map(vars(torch.ops).get, stand_in.NAMESPACES)]


def _set_namespace_class(namespace_class: type) -> None:
    for namespace in _holders()[1:]:
        if isinstance(namespace, _OpNamespace):
            namespace.__class__ = namespace_class
