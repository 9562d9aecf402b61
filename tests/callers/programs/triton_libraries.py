"""Ascend's kernels in Liger-Kernel and flash-linear-attention, against PyTorch on the CPU.

The arguments choose among `liger` and `fla`. With none, both run.
"""

import sys

import torch
import torch.nn.functional as F


def compare(on_device, on_host, *shapes):
    for dtype, tolerance in [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)]:
        given = [torch.randn(shape).to(dtype) for shape in shapes]
        outcomes = []
        for function, place in [(on_device, ("npu", dtype)), (on_host, ("cpu", torch.float64))]:
            inputs = [tensor.to(*place).requires_grad_() for tensor in given]
            y = function(*inputs)
            weights = torch.arange(y.numel()).view(y.shape) % 5 - 2
            outcomes.append([y, *torch.autograd.grad(y, inputs, weights.to(y))])
        for found, expected in zip(*outcomes, strict=True):
            assert (found.cpu() - expected).norm() < tolerance * expected.norm()


def liger():
    from liger_kernel.ops import LigerRMSNormFunction, LigerSiLUMulFunction

    assert "_ascend" in LigerRMSNormFunction.__module__
    compare(
        lambda x, weight: LigerRMSNormFunction.apply(x, weight, 1e-6),
        lambda x, weight: F.rms_norm(x, [96], weight, 1e-6),
        (5, 96),
        (96,),
    )
    compare(LigerSiLUMulFunction.apply, lambda a, b: F.silu(a) * b, (5, 96), (5, 96))


def fla():
    from fla.modules.causal_conv1d import causal_conv1d

    compare(
        lambda x, weight: causal_conv1d(x, weight)[0],
        lambda x, weight: F.conv1d(x.mT, weight[:, None], padding=3, groups=256)[..., :64].mT,
        (2, 64, 256),
        (256, 4),
    )
    assert "fla.modules.causal_conv1d.backends.triton_ascend" in sys.modules


torch.manual_seed(0)
LIBRARIES = {"liger": liger, "fla": fla}
for name in sys.argv[1:] or LIBRARIES:
    LIBRARIES[name]()
