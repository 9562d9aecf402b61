"""Imports Triton before or after the device is on, and launches a kernel in bfloat16."""

import os
import sys

if "FOOTHILL_NPU_PYTHON" in os.environ:
    assert "triton" not in sys.modules

import triton
import triton.language as tl

assert "torch" not in sys.modules


@triton.jit
def add_sum(x):
    lanes = tl.arange(0, 2)
    block = tl.load(x + lanes)
    tl.store(x + lanes, block + block.sum())


def main():
    import torch

    import foothill

    if triton.knobs.runtime.interpret:
        # Triton's own interpreter leaves some of its changes behind.
        add_sum[(1,)](x := torch.ones(2))
        assert x.tolist() == [3, 3]
    foothill.npu.enable()
    add_sum[(1,)](x := torch.ones(2, dtype=torch.bfloat16, device="npu"))
    assert x.tolist() == [3, 3]
    if triton.knobs.runtime.interpret:
        # It still runs foothill's own kernels for a GPU.
        assert foothill.swiglu(torch.tensor([[30.0, 2.0]])).item() == 60


main()
