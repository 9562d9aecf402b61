"""foothill.torch.install_npu. It changes the process, so most of these run in others."""

import sys
import types
from unittest import mock

import torch
from support import (
    refused,
    run_python,
)

import foothill


def test_a_suite_keeps_the_types_that_it_states(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_npu", mock.MagicMock(float8_e5m2="its own"))
    module = foothill.torch.install_npu()
    assert (module.hifloat8, module.float8_e5m2) == (290, "its own")
    for fallback in ({"float8_e5m2": "its own"}, mock.MagicMock(float8_e5m2="its own")):
        del sys.modules["torch_npu"]
        foothill.torch.install_npu()
        module = foothill.torch.install_npu(fallback)
        assert (module.hifloat8, module.float8_e5m2) == (290, "its own")


def test_other_names_and_other_libraries():
    source = """
        import importlib.util, foothill
        first = foothill.torch.install_npu()
        import torch_npu
        assert torch_npu is first is foothill.torch.install_npu(fallback={"npu_swiglu": 1})
        assert torch_npu.npu_swiglu == 1 and importlib.util.find_spec("torch_npu")
        from transformers import LlamaForCausalLM
        from diffusers import AutoencoderKLCogVideoX
        try:
            torch_npu.npu_mla_prolog
        except AttributeError as error:
            print(error)
    """
    assert "torch_npu.npu_mla_prolog = your_function, or pass it in" in run_python(source)


def test_a_real_torch_npu_is_not_shadowed(tmp_path, monkeypatch):
    (tmp_path / "torch_npu.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    real = __import__("torch_npu")
    with refused("real torch_npu"):
        foothill.torch.install_npu()
    assert sys.modules.pop("torch_npu") is real


def test_what_a_suite_has_set_stays_and_everything_else_computes():
    source = """
        import importlib.util, sys, types, torch, foothill
        from unittest import mock

        ONE = torch.ones(1)
        torch.library.define("npu::npu_gemma_rms_norm", "(Tensor x) -> int")
        torch.library.impl("npu::npu_gemma_rms_norm", "CPU", lambda x: 8)
        torch.ops.atb = mock.MagicMock()
        for before in (mock.MagicMock(), types.ModuleType("torch_npu"), types.SimpleNamespace()):
            sys.modules["torch_npu"] = before
            before.npu_add_rms_norm = 7
            assert foothill.torch.install_npu() is before and importlib.util.find_spec("torch_npu")
            assert (before.npu_add_rms_norm, before.npu_gemma_rms_norm(ONE)) == (7, 8)
            assert before.npu_swiglu(torch.tensor([200.0, 3])).item() == 600
            for call in (before.npu_rms_norm, torch.ops.npu.npu_rms_norm):
                assert call(ONE, ONE, 3)[0].item() == call.default(ONE, ONE, 3)[0].item() == 0.5

        token, cache = torch.ones(1, 1, 1), torch.zeros(1, 1, 1, 1)
        slots = torch.zeros(1, dtype=torch.int32)
        torch.ops.atb._npu_reshape_and_cache(token, token, cache, cache.clone(), slots)
        print(cache.item())
    """
    assert run_python(source) == "1.0"


def test_a_call_that_a_mock_made_up_computes_until_it_is_configured(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_npu", module := mock.MagicMock())
    module.npu_rms_norm.return_value = "returned"
    module.npu_quantize.side_effect = ["a side effect"]
    swiglu, overload, x = module.npu_swiglu, module.npu_swiglu.default, torch.tensor([200.0, 3])
    foothill.torch.install_npu()
    assert (module.npu_rms_norm(), module.npu_quantize()) == ("returned", "a side effect")
    assert swiglu(x).item() == overload(x).item() == 600
    module.npu_swiglu.assert_called_once_with(x)
    module.npu_swiglu.return_value = "returned"
    assert swiglu(x) == "returned"
    module.npu_geglu.return_value.shape = "set through the return value"
    assert module.npu_geglu(x).shape == "set through the return value"


def test_what_a_mock_wraps_stays(monkeypatch):
    own = types.SimpleNamespace(npu_swiglu=lambda: "the suite's")
    monkeypatch.setitem(sys.modules, "torch_npu", mock.MagicMock(wraps=own))
    module = foothill.torch.install_npu()
    assert module.npu_swiglu() == "the suite's"
    assert module.npu_rms_norm(torch.ones(1), torch.ones(1), 3)[0].item() == 0.5


def test_a_call_that_was_merely_called_computes(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_npu", module := mock.MagicMock())
    module.npu_swiglu.return_value.shape = "the suite's"
    for name in ("npu_swiglu", "npu_fast_gelu"):
        getattr(module, name)().sum()
    foothill.torch.install_npu()
    assert module.npu_fast_gelu(torch.zeros(1)).tolist() == [0]
    assert module.npu_swiglu(torch.ones(2)).shape == "the suite's"
