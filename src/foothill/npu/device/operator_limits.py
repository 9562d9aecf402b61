"""What PyTorch's own operators and collectives refuse on a device. Add none without a source.

Each is noticed by its name here: in csrc/device/limits.h, in autocast.py or in hccl.py.
"""

from foothill.npu import limits
from foothill.npu.device import native, options
from foothill.npu.limits import Limit

_A2, _ALL = ("a2",), tuple(options.CHIPS)

LIMITS = {
    "copy": Limit(
        "Tensor.copy_, clone, contiguous",
        "a tensor that is copied must have at most 8 dimensions",
        "sglang#14159",
        _A2,
    ),
    "index": Limit(
        "indexing, torch.gather",
        "the tensor must not be complex",
        "vllm-omni#4911, vllm-omni#6571",
        _A2,
    ),
    "repeat_interleave": Limit(
        "torch.repeat_interleave", "the tensor must not be float64", "diffusers#10428", _A2
    ),
    "float8": Limit("float8_e4m3fn", "no tensor may have this type", "xllm#1427", _A2),
    "binary_cross_entropy": Limit(
        "binary_cross_entropy, BCELoss",
        "it is unsafe to autocast: turn autocast off, or use binary_cross_entropy_with_logits",
        "torch_npu's AutoCastOps.cpp",
        _ALL,
    ),
    "contiguous": Limit(
        "a collective, send or recv",
        "the tensor must be contiguous, or channels-last",
        "torch_npu's ProcessGroupHCCL.cpp",
        _ALL,
    ),
    "dense": Limit(
        "all_gather, reduce_scatter, all_reduce_coalesced",
        "the tensors of the list must be contiguous in some order of their dimensions",
        "torch_npu's ProcessGroupHCCL.cpp",
        _ALL,
    ),
}


def meet(limit: str, detail: str) -> None:
    limits.meet(LIMITS[limit], detail, on_device=True)


def register() -> None:
    native.library_for("_foothill_npu").impl("meet", meet, "CPU")
