import sys
from pathlib import Path

import pytest
from launching import python_on_device, run

PACKAGES = "liger-kernel==0.8.7", "fla-core==0.6.2", "einops==0.8.1"


@pytest.mark.slow
def test_liger_kernel_and_flash_linear_attention(tmp_path):
    """They go in a folder of their own, since trainers that find them would use them."""
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path, *PACKAGES)
    python_on_device(Path(__file__).parent / "programs/triton_libraries.py", PYTHONPATH=tmp_path)
