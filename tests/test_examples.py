"""The examples pass their own checks."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from launching import ON_DEVICE, python_on_device, run_with_a_model

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "command",
    [
        "smollm2_activations.py",
        "unet3d_training.py --small",
        pytest.param("smollm2_perplexity.py", marks=pytest.mark.slow),
        pytest.param("mamba2_training.py --small", marks=pytest.mark.slow),
    ],
)
def test_example(command):
    script, *arguments = command.split()
    run_with_a_model(sys.executable, ROOT / "examples" / script, *arguments)


@pytest.mark.slow
def test_serving():
    run_with_a_model(*ON_DEVICE, ROOT / "examples/smollm2_serving.py")


@pytest.mark.parametrize("ranks", [1, 2])
def test_deepseek(ranks, tmp_path):
    def start(rank):
        program, store = ROOT / "examples/deepseek_v3.py", f"file://{tmp_path}/ranks"
        return python_on_device(
            program, store, RANK=rank, WORLD_SIZE=ranks, GLOO_SOCKET_IFNAME="lo"
        )

    with ThreadPoolExecutor(ranks) as pool:
        assert all("within 1%" in done.stdout for done in pool.map(start, range(ranks)))
