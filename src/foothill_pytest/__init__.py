"""pytest --foothill-npu. It is a package of its own so that, without the option, pytest imports
nothing of foothill, NumPy or PyTorch.
"""

import builtins
import sys
from collections.abc import Callable
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--foothill-npu", action="store_true", help="compute torch_npu calls with foothill"
    )


class _Installer:
    """A suite may put its own mock in place at any time. Each new one gets the calls."""

    def __init__(self, install: Callable[[], object]) -> None:
        self._install, self._module = install, install()
        self._import = builtins.__import__
        builtins.__import__ = self._follow_then_import

    def _follow(self) -> None:
        if sys.modules.get("torch_npu") is not self._module:
            self._module = self._install()

    def _follow_then_import(self, name: str, *args: Any, **kwargs: Any) -> Any:
        """`from torch_npu import ...` may come right after the mock, with no hook in between."""
        if name == "torch_npu":
            self._follow()
        return self._import(name, *args, **kwargs)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._follow()

    def pytest_unconfigure(self) -> None:
        builtins.__import__ = self._import


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """This early, because a conftest.py may import torch_npu."""
    if not early_config.known_args_namespace.foothill_npu:
        return
    try:
        from foothill.torch import install_npu

        early_config.pluginmanager.register(_Installer(install_npu))
    except (ImportError, ValueError) as failure:
        raise pytest.UsageError(f"--foothill-npu: {failure}") from failure
