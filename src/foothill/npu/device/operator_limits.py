"""What PyTorch's own operators and collectives refuse on a device. Add none without a source.

Each is noticed by its name here: in csrc/device/limits.h, in autocast.py or in hccl.py.
"""

from foothill.core import limits
from foothill.core.limits import Limit
from foothill.npu.device import native, options

_A2, _ALL = ("a2",), tuple(options.CHIPS)

# Each has the operators that it binds, and then the limit.
LIMITS = {
    "copy": (
        "Tensor.copy_, clone, contiguous",
        Limit("a tensor that is copied must have at most 8 dimensions", "sglang#14159", _A2),
    ),
    "index": (
        "indexing, torch.gather",
        Limit("the tensor must not be complex", "vllm-omni#4911, vllm-omni#6571", _A2),
    ),
    "repeat_interleave": (
        "torch.repeat_interleave",
        Limit("the tensor must not be float64", "diffusers#10428", _A2),
    ),
    "float8": ("float8_e4m3fn", Limit("no tensor may have this type", "xllm#1427", _A2)),
    "binary_cross_entropy": (
        "binary_cross_entropy, BCELoss",
        Limit(
            "it is unsafe to autocast: turn autocast off, or use binary_cross_entropy_with_logits",
            "torch_npu's AutoCastOps.cpp",
            _ALL,
        ),
    ),
    "contiguous": (
        "a collective, send or recv",
        Limit(
            "the tensor must be contiguous, or channels-last",
            "torch_npu's ProcessGroupHCCL.cpp",
            _ALL,
        ),
    ),
    "dense": (
        "all_gather, reduce_scatter, all_reduce_coalesced",
        Limit(
            "the tensors of the list must be contiguous in some order of their dimensions",
            "torch_npu's ProcessGroupHCCL.cpp",
            _ALL,
        ),
    ),
}


def report_violation(name: str, detail: str) -> None:
    product = limits.product_in_force(on_device=True)
    assert product is not None
    limits.report_violation(*LIMITS[name], detail, product)


def register() -> None:
    native.library_for("_foothill_npu").impl("report_violation", report_violation, "CPU")
