"""sglang's whole server. It is slow to start, so CI takes one model."""

import functools
import os
import re

import pytest
from launching import ON_DEVICE, python_on_device, run_with_a_model
from support import ROOT

GRAPHS = "--cuda-graph-bs-decode 1 2 4"
EAGER = "--cuda-graph-backend-decode disabled"

slow = functools.partial(pytest.param, marks=pytest.mark.slow)


@pytest.fixture(autouse=True)
def sglangs_packages(monkeypatch):
    folders = [ROOT / ".venv-sglang", ROOT / "examples"]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, folders)))


@pytest.mark.parametrize(
    ("kind", "model_class", "flags"),
    [
        slow("qwen3", "Qwen3ForCausalLM", EAGER),
        slow("llama", "LlamaForCausalLM", f"{GRAPHS} --tp-size 2"),
        ("qwen3_moe", "Qwen3MoeForCausalLM", GRAPHS),
        slow("deepseek_v3", "DeepseekV3ForCausalLM", GRAPHS),
    ],
    ids=["eager", "two-ranks", "experts", "latent-attention"],
)
def test_it_generates_what_the_cpu_does(kind, model_class, flags):
    done = python_on_device(ROOT / "tests/callers/programs/serving.py", kind, *flags.split())
    print(done.stdout)
    # If its own model does not import, sglang takes transformers', with only a warning.
    assert f"type={model_class}," in done.stderr
    used_a_graph = re.findall(r"Decode batch.* graph: (\w+)", done.stderr)
    assert set(used_a_graph) == {str(flags != EAGER)}


@pytest.mark.slow
def test_the_example():
    run_with_a_model(*ON_DEVICE, ROOT / "examples/smollm2_sglang.py")
