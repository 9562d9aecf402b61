import sys
from pathlib import Path

import pytest
from launching import python_on_device, run
from support import thorough

PACKAGES = {"liger": ["liger-kernel==0.8.7"], "fla": ["fla-core==0.6.2", "einops==0.8.1"]}


@pytest.mark.parametrize("library", thorough(PACKAGES, ["liger"]))
def test_its_ascend_kernels_match_pytorch(library, tmp_path):
    """They go in a folder of their own, since trainers that find them would use them."""
    install = sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile"
    run(*install, "--target", tmp_path, *PACKAGES[library])
    program = Path(__file__).parent / "programs/triton_libraries.py"
    python_on_device(program, library, PYTHONPATH=tmp_path)
