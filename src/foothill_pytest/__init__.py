"""pytest --foothill-npu, and the tests' names for `foothill npu --report`.

It is a package of its own so that, without that first option, pytest imports nothing of foothill,
NumPy or PyTorch.
"""

import pytest

from foothill_startup import report


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--foothill-npu", action="store_true", help="compute torch_npu calls with foothill"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """This early, because a conftest.py may import torch_npu."""
    if report.is_on():
        from foothill_pytest.running_test import RunningTest

        early_config.pluginmanager.register(running_test := RunningTest())
        early_config.add_cleanup(running_test.close)
    if not early_config.known_args_namespace.foothill_npu:
        return
    try:
        from foothill_pytest.installer import Installer

        early_config.pluginmanager.register(Installer())
    except (ImportError, ValueError) as failure:
        raise pytest.UsageError(f"--foothill-npu: {failure}") from failure
