"""pytest --foothill-npu, on a small suite that mocks torch_npu in every way that it can.

Each run of pytest imports PyTorch anew, so the scenarios share two runs.
"""

import re
import subprocess
import sys
import textwrap

import pytest

# `computes` tells whether a module has all four calls, by their results.
HELPERS = """
    import importlib, sys, types
    from unittest.mock import MagicMock, patch
    import pytest, torch

    ONE = torch.ones(1)
    CALLS = {
        "npu_rms_norm": ((ONE, ONE, 3.0), 0.5),
        "npu_add_rms_norm": ((ONE, ONE, ONE, 12.0), 0.5),
        "npu_add_rms_norm_quant": ((ONE, ONE, ONE, ONE / 4, None), 4),
        "npu_quantize": ((ONE, ONE / 4, None, torch.qint8), 4),
    }

    def computes(npu):
        return all(getattr(npu, n)(*given)[0].item() == y for n, (given, y) in CALLS.items())

    def stubbed(holder):
        for name in CALLS:
            setattr(holder, name, MagicMock())
        return holder
"""

# The modules are collected in this order, and each finds what the one before it left.
MOCKING_SUITE = {
    "conftest": """
        import torch_npu
        stubbed(torch_npu), stubbed(torch.ops.npu)
        torch_npu.npu_swiglu = "the suite's"
    """,
    "test_1_assigned": """
        AT_LOAD = computes(sys.modules["torch_npu"]), computes(torch.ops.npu)
        import torch_npu
        stubbed(torch_npu)
        from torch_npu import npu_rms_norm
        stubbed(torch_npu)

        def test_a_conftests_assignments():
            assert AT_LOAD == (True, True) and torch_npu.npu_swiglu == "the suite's"

        def test_a_name_imported_after_an_assignment():
            assert npu_rms_norm(ONE, ONE, 3.0)[0].item() == 0.5

        def test_a_module_that_was_replaced_later():
            assert torch_npu is not sys.modules["torch_npu"] and computes(torch_npu)
    """,
    "test_2_reached": """
        sys.modules["torch_npu"] = MagicMock()
        import torch_npu
        BY_STATEMENT = computes(torch_npu)
        sys.modules["torch_npu"] = MagicMock()
        BY_IMPORTLIB = computes(importlib.import_module("torch_npu"))
        sys.modules.update({"torch_npu": MagicMock(), "torch_npu.contrib": MagicMock()})
        import torch_npu.contrib
        BY_SUBMODULE = computes(torch_npu)
        stubbed(torch_npu)

        def test_by_an_import_statement():
            assert BY_STATEMENT

        def test_by_import_module():
            assert BY_IMPORTLIB

        def test_by_a_submodule():
            assert BY_SUBMODULE

        def test_a_mock_replaced_by_the_last_module():
            assert computes(torch_npu)
    """,
    "test_3_patched": """
        sys.modules["torch_npu"] = npu = stubbed(types.ModuleType("torch_npu"))
        stubbed(torch.ops.npu)
        library = torch.library.Library("npu", "IMPL")
        library.impl("npu_quantize", lambda x, *rest: 0 * x, "CPU")

        @pytest.fixture
        def patched(monkeypatch):
            monkeypatch.setattr("torch_npu.npu_quantize", "the test's")
            monkeypatch.setattr(torch.ops.npu, "npu_quantize", "the test's")

        @pytest.fixture
        def mocked(monkeypatch):
            monkeypatch.setitem(sys.modules, "torch_npu", stubbed(MagicMock()))

        def test_the_last_assignments_and_a_stub_kernel():
            assert computes(npu) and computes(torch.ops.npu)

        @patch("torch_npu.npu_rms_norm")
        def test_a_patch_wins(own):
            import torch_npu
            assert torch_npu.npu_rms_norm is own
            assert importlib.import_module("torch_npu").npu_rms_norm is own

        def test_a_patch_outlasts_another_module(patched):
            with patch.dict(sys.modules, torch_npu=MagicMock()):
                assert computes(importlib.import_module("torch_npu"))
            import torch_npu
            assert torch_npu.npu_quantize == torch.ops.npu.npu_quantize == "the test's"

        def test_a_module_of_the_tests_own_keeps_its_stubs():
            own = MagicMock()
            own.npu_rms_norm.return_value = "the test's"
            with patch.dict(sys.modules, torch_npu=own):
                import torch_npu
                assert torch_npu.npu_rms_norm() == "the test's"
                assert torch_npu.npu_quantize(ONE, ONE / 4, None, torch.qint8).item() == 4

        def test_a_fixtures_module_computes(mocked):
            assert computes(sys.modules["torch_npu"])

        def test_none_in_a_test(monkeypatch):
            monkeypatch.setitem(sys.modules, "torch_npu", None)
            with pytest.raises(ImportError):
                import torch_npu

        def test_the_calls_return_after_the_patches():
            import torch_npu
            assert torch_npu is npu and computes(npu) and computes(torch.ops.npu)
    """,
}

ABSENT_SUITE = {
    "conftest": """
        sys.modules["torch_npu"] = None
        torch.ops.npu = MagicMock()
    """,
    "test_absent": """
        def test_none_in_a_conftest():
            for statement in ["import torch_npu", "import torch_npu.contrib"]:
                with pytest.raises(ImportError):
                    exec(statement)
            with pytest.raises(ImportError):
                importlib.import_module("torch_npu")

        def test_a_mocked_namespace():
            assert computes(torch.ops.npu)
            assert torch.ops.npu.npu_rms_norm.default(ONE, ONE, 3.0)[0].item() == 0.5
    """,
}
SUITES = MOCKING_SUITE, ABSENT_SUITE


def run_pytest(folder, *options):
    command = [sys.executable, "-m", "pytest", "-rA", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def scenarios(suite):
    return re.findall(r"def (test_\w+)", "".join(suite.values()))


@pytest.mark.parametrize("suite", SUITES, ids=["mocking", "absent"])
def test_the_calls_compute_whatever_the_suite_installs(suite, tmp_path):
    (tmp_path / "helpers.py").write_text(textwrap.dedent(HELPERS))
    for name, source in suite.items():
        (tmp_path / f"{name}.py").write_text("from helpers import *\n" + textwrap.dedent(source))
    done = run_pytest(tmp_path, "--foothill-npu")
    assert re.findall(r"^PASSED .*::(\w+)", done.stdout, re.M) == scenarios(suite), done.stdout
    assert done.returncode == 0, done.stderr


def test_without_the_option_nothing_is_imported(tmp_path):
    source = """
        import sys

        def test():
            assert not {"foothill", "numpy", "torch", "torch_npu"} & set(sys.modules)
    """
    (tmp_path / "test_it.py").write_text(textwrap.dedent(source))
    done = run_pytest(tmp_path)
    assert done.returncode == 0, done.stdout
