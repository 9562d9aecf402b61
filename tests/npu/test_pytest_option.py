"""pytest --foothill-npu, on small suites that mock torch_npu in every way that they can.

What a suite has set itself stays, and everything else computes. Each run of pytest imports PyTorch
anew, so the scenarios share a few runs.
"""

import re
import subprocess
import sys
import textwrap

import launching
import pytest

HELPERS = """
    import importlib, sys, types
    from unittest.mock import MagicMock, patch
    import pytest, torch

    ONE = torch.ones(1)

    def computes(npu):
        y, gated = npu.npu_rms_norm(ONE, ONE, 3.0)[0], npu.npu_swiglu(torch.tensor([200.0, 3]))
        return (y.item(), gated.item()) == (0.5, 600)

    def writes_a_cache(atb):
        token, cache = torch.ones(1, 1, 1), torch.zeros(1, 1, 1, 1)
        atb._npu_reshape_and_cache(token, token, cache, cache.clone(), torch.zeros(1).int())
        return cache.item() == 1
"""

# The modules are collected in this order, and each finds what the one before it left.
MOCKING_SUITE = {
    "conftest": """
        import torch_npu
        torch_npu.npu_geglu = torch.ops.npu.npu_geglu = "the suite's"
        definitions = torch.library.Library("npu", "FRAGMENT")
        definitions.define("npu_mrope(Tensor x) -> int")
        definitions.impl("npu_mrope", lambda x: 7, "CPU")
        stubs = torch.library.Library("npu", "IMPL")
        stubs.impl("npu_quantize", lambda x, *rest: 8 * x, "CPU")
        stubs.impl("npu_fast_gelu", lambda x: 9 * x, "CompositeExplicitAutograd")
        stubs.impl("npu_trans_quant_param", lambda x, *rest: 10 * x)
    """,
    "test_1_set": """
        import torch_npu
        AT_LOAD = computes(torch_npu), computes(torch.ops.npu), writes_a_cache(torch.ops.atb)
        kept = torch.ops.npu.npu_gemma_rms_norm
        q = torch.ones(1, 1, 1, requires_grad=True)
        torch_npu.npu_fusion_attention(q, q, q, 1, "BSH")[0].backward()
        torch.library.define("npu::npu_rotary_mul", "(Tensor x) -> int")
        torch.library.impl("npu::npu_rotary_mul", "CPU", lambda x: 11)

        def test_calls_compute_as_a_module_loads():
            assert AT_LOAD == (True, True, True) and q.grad.item() == 1
            assert kept(ONE, ONE, 3.0)[0].item() == 1

        def test_an_assignment_stays():
            assert torch_npu.npu_geglu == torch.ops.npu.npu_geglu == "the suite's"

        def test_definitions_and_stub_kernels_stay():
            for npu in (torch_npu, torch.ops.npu):
                assert (npu.npu_mrope(ONE), npu.npu_rotary_mul(ONE)) == (7, 11)
                assert npu.npu_quantize(ONE, ONE, None, 1).item() == 8
                assert npu.npu_fast_gelu(ONE).item() == 9
                assert npu.npu_trans_quant_param(ONE).item() == 10
    """,
    "test_2_made_up": """
        with patch.dict(sys.modules, torch_npu=MagicMock()):
            import torch_npu as removed
        sys.modules["torch_npu"] = MagicMock()
        from torch_npu import npu_swiglu
        import torch_npu
        AT_LOAD = computes(torch_npu), torch_npu.hifloat8
        torch_npu.npu_dynamic_quant.return_value = "returned"
        torch_npu.npu_quant_matmul.side_effect = KeyError

        def test_made_up_names_compute():
            assert AT_LOAD == (True, 290) and computes(torch_npu) and computes(removed)
            assert not npu_swiglu(torch.ones(2)).allclose(torch.tensor(99.0))
            assert torch_npu.npu_rms_norm.default(ONE, ONE, 3.0)[0].item() == 0.5

        def test_a_made_up_call_is_still_counted():
            torch_npu.npu_swiglu.reset_mock()
            assert computes(torch_npu) and torch_npu.npu_swiglu.call_count == 1

        def test_configured_calls_and_other_names_stay():
            assert torch_npu.npu_dynamic_quant() == "returned"
            with pytest.raises(KeyError):
                torch_npu.npu_quant_matmul()
            assert isinstance(torch_npu.npu_unknown(), MagicMock)
            assert isinstance(MagicMock().float16, MagicMock)
    """,
    "test_3_patched": """
        sys.modules["torch_npu"] = torch_npu = types.ModuleType("torch_npu")

        @pytest.fixture
        def mocked(monkeypatch):
            monkeypatch.setitem(sys.modules, "torch_npu", MagicMock())

        @patch("torch_npu.npu_moe_token_permute")
        def test_a_patch_stays(own):
            assert torch_npu.npu_moe_token_permute() is own.return_value and computes(torch_npu)

        def test_a_monkeypatch_stays(monkeypatch):
            monkeypatch.setattr(torch.ops.atb, "_npu_paged_attention", "the test's")
            assert torch.ops.atb._npu_paged_attention == "the test's"

        def test_a_module_that_a_test_installs():
            with patch.dict(sys.modules, torch_npu=MagicMock()):
                import torch_npu
                torch_npu.npu_grouped_matmul.return_value = "the test's"
                assert torch_npu.npu_grouped_matmul() == "the test's" and computes(torch_npu)

        def test_a_stub_that_makes_up_names():
            class Stub(types.ModuleType):
                def __getattr__(self, name):
                    return None if name.startswith("__") else MagicMock()

            with patch.dict(sys.modules, torch_npu=Stub("torch_npu")):
                assert computes(sys.modules["torch_npu"])

        def test_a_module_that_a_fixture_installs(mocked):
            assert computes(sys.modules["torch_npu"])

        def test_a_mock_in_place_of_an_imported_name():
            with patch(f"{__name__}.torch_npu"):
                assert isinstance(torch_npu, MagicMock) and computes(torch_npu)

        def test_namespaces_that_a_test_mocks():
            with patch("torch.ops.npu"), patch("torch.ops.atb"):
                assert computes(torch.ops.npu) and writes_a_cache(torch.ops.atb)

        def test_none_in_a_test(monkeypatch):
            monkeypatch.setitem(sys.modules, "torch_npu", None)
            with pytest.raises(ImportError):
                import torch_npu
    """,
}
STAYED_MOCKED = (
    "_npu_paged_attention, npu_dynamic_quant, npu_fast_gelu, npu_geglu, npu_grouped_matmul, "
    "npu_moe_token_permute, npu_mrope, npu_quant_matmul, npu_quantize, npu_rotary_mul, "
    "npu_trans_quant_param"
)

ABSENT_SUITE = {
    "conftest": """
        sys.modules["torch_npu"] = None
        torch.ops.npu, torch.ops.atb = MagicMock(), types.SimpleNamespace()
    """,
    "test_absent": """
        def test_none_in_a_conftest():
            with pytest.raises(ImportError):
                import torch_npu

        def test_mocked_namespaces():
            assert computes(torch.ops.npu) and writes_a_cache(torch.ops.atb)
            assert torch.ops.npu.npu_rms_norm.default(ONE, ONE, 3.0)[0].item() == 0.5
    """,
}


def run_pytest(folder, *options):
    command = [sys.executable, "-m", "pytest", "-rA", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def scenarios(suite):
    return re.findall(r"def (test_\w+)", "".join(suite.values()))


@pytest.mark.parametrize(
    ("suite", "options", "summary"),
    [
        pytest.param(MOCKING_SUITE, ["-n", "1"], [STAYED_MOCKED], id="mocking, with xdist"),
        pytest.param(MOCKING_SUITE, [], [STAYED_MOCKED], id="mocking", marks=pytest.mark.slow),
        pytest.param(ABSENT_SUITE, [], [], id="absent"),
    ],
)
def test_the_mock_rule(suite, options, summary, tmp_path):
    (tmp_path / "helpers.py").write_text(textwrap.dedent(HELPERS))
    for name, source in suite.items():
        (tmp_path / f"{name}.py").write_text("from helpers import *\n" + textwrap.dedent(source))
    done = run_pytest(tmp_path, "--foothill-npu", *options)
    assert re.findall(r"^PASSED .*::(\w+)", done.stdout, re.M) == scenarios(suite), (
        done.stdout + done.stderr
    )
    assert re.findall("^foothill: .* stayed mocked: (.*)", done.stdout, re.M) == summary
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


def test_the_option_and_the_device_are_told_apart(tmp_path):
    (tmp_path / "test_it.py").write_text("import torch\ndef test_it(): torch.ones(1).npu()")
    command = "-m", "pytest", "--foothill-npu", tmp_path
    assert "run `foothill npu pytest`" in launching.run(sys.executable, *command, status=1).stdout
    assert "drop this option" in launching.python_on_device(*command, status=4).stderr
