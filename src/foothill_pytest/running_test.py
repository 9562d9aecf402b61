"""Tells `foothill npu --report` which test is running, in this process and those that it starts."""

import os
import tempfile
from collections.abc import Generator

import pytest

from foothill_startup import report


class RunningTest:
    """Each of pytest-xdist's workers has its own."""

    def __init__(self) -> None:
        self._descriptor, self._path = tempfile.mkstemp(prefix="foothill-test-")
        self._patches = pytest.MonkeyPatch()
        self._patches.setenv(report.TEST_VARIABLE, self._path)
        self._patches.setattr(report, "test_file", self._path)

    def _during(self, name: str) -> Generator[None, object, object]:
        os.pwrite(self._descriptor, os.fsencode(name), 0)
        try:
            return (yield)
        finally:
            os.ftruncate(self._descriptor, 0)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, object, object]:
        """A module may use the device as it is imported."""
        is_module = isinstance(collector, pytest.Module)
        return (yield from self._during(collector.nodeid if is_module else ""))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        return (yield from self._during(item.nodeid))

    def close(self) -> None:
        self._patches.undo()
        os.close(self._descriptor)
        os.unlink(self._path)
