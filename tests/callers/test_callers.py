import json
from pathlib import Path

import pytest
from launching import ON_DEVICE, python_on_device, run_with_a_model
from support import ROOT, thorough

PROGRAMS = Path(__file__).parent / "programs"


def calls_of(program, *arguments, **environment):
    done = python_on_device(PROGRAMS / program, *arguments, **environment)
    print(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("trainer", thorough(["llamafactory", "verl", "swift"], ["llamafactory"]))
def test_a_trainers_patches_give_the_stock_gradients(trainer):
    calls = calls_of("trainer.py", trainer)
    # Each of two layers has four norms and two rotations, and one more norm ends the model.
    shared = {"npu_rms_norm": 9, "npu_rotary_mul": 4, "npu_swiglu": 2}
    assert calls["Qwen3"] == shared
    # Each product has two more in the backward pass. verl keeps the gate's and the value's apart.
    products = 2 * 3 * (3 if trainer == "verl" else 2)
    experts = {
        "npu_moe_token_permute": 2,
        "npu_moe_token_unpermute": 2,
        "npu_grouped_matmul": products,
    }
    assert calls["Qwen3Moe"] == shared | experts


def test_diffusers():
    assert calls_of("diffusion.py") == {
        "npu_fusion_attention": 2,
        "npu_rms_norm": 1,
        "npu_geglu": 1,
    }


def test_sglang():
    calls = calls_of("experts.py", PYTHONPATH=ROOT / ".venv-sglang")
    assert (calls["npu_grouped_matmul"], calls["npu_dequant_swiglu_quant"]) == (2, 1)


@pytest.mark.slow
def test_the_example_of_llamafactory():
    run_with_a_model(*ON_DEVICE, ROOT / "examples/smollm2_llamafactory.py")
