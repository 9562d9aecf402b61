"""What PyTorch's own operators and collectives refuse on a device. Add none without a source.

Each is noticed by its name here: in csrc/device/limits.h, in autocast.py or in
collective_checks.py.
"""

import functools
import sys
import warnings

from foothill.core import limits
from foothill.core.chips import CHIPS
from foothill.core.limits import Limit
from foothill.npu.device import native

_A2, _ALL = ("a2",), tuple(CHIPS)
_TRAINING = "a2", "a3", "950"
_HCCL, _TO = "torch_npu's ProcessGroupHCCL.cpp", "torch_npu's ToKernelNpu.cpp"
_NOT_UNSIGNED = "the tensor must not be uint16, uint32 or uint64"
_NOT_CHANNELS_LAST = "memory_format must not be channels_last or channels_last_3d"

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
        "torch.repeat_interleave, by a number",
        Limit("the tensor must not be float64, complex64 or complex128", "diffusers#10428", _A2),
    ),
    "sort": (
        "torch.sort with stable=",
        Limit("the tensor must not be float64", "op-plugin's SortKernelNpuOpApi.cpp", _TRAINING),
    ),
    "random_": (
        "torch.randint, Tensor.random_",
        Limit(_NOT_UNSIGNED, "Ascend/pytorch#158", _TRAINING),
    ),
    "add": ("torch.add", Limit(_NOT_UNSIGNED, "Ascend/pytorch#158", _A2)),
    "zero_": (
        "torch.zeros, Tensor.zero_",
        Limit("the tensor must not be uint64", "vllm-ascend#11227", _A2),
    ),
    "normal_": (
        "torch.randn, Tensor.normal_",
        Limit("the tensor must not be complex", "FlagGems#3267", _A2),
    ),
    "cast": (
        "a cast on the device",
        Limit("neither type may be bfloat16", "LlamaFactory#7522", ("inference",)),
    ),
    "to": ("Tensor.to, Module.to", Limit(_NOT_CHANNELS_LAST, _TO, _TRAINING)),
    "Tensor.contiguous": (
        "Tensor.contiguous",
        Limit(
            f"{_NOT_CHANNELS_LAST}, unless the tensor is so already",
            "torch_npu's TensorProperties.cpp",
            _TRAINING,
        ),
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
            _HCCL,
            _ALL,
        ),
    ),
    "dense": (
        "all_gather, reduce_scatter, all_reduce_coalesced",
        Limit(
            "the tensors of the list must be contiguous in some order of their dimensions",
            _HCCL,
            _ALL,
        ),
    ),
    "offset": (
        "a collective, send or recv",
        Limit(
            "a tensor in a private format, such as NZ, must start where its storage does",
            _HCCL,
            _ALL,
        ),
    ),
    "reduction": (
        "all_reduce, reduce, reduce_scatter in equal parts",
        Limit("the tensor must not be float64 or uint64", _HCCL, ("a2", "a3")),
    ),
    "bitwise": (
        "all_reduce, reduce, reduce_scatter",
        Limit("the reduction must not be BAND, BOR or BXOR", _HCCL, _TRAINING),
    ),
}


def report_violation(name: str, detail: str) -> None:
    product = limits.product_in_force(on_device=True)
    assert product is not None
    limits.report_violation(*LIMITS[name], detail, product)


# These parts of PyTorch cast to float64 for their own ends, and a program can do nothing about it.
_KEEP_FLOAT64 = "torch._tensor_str", "torch.amp.grad_scaler", "torch.testing._comparison"


@functools.cache
def _warn_of_float32() -> None:
    warnings.warn(
        "an npu device has no cast to float64, so Tensor.double() and Tensor.to(torch.float64) "
        f"give float32 (source: {_TO}); move the tensor to the CPU first",
        stacklevel=3,
    )


def _replaces_float64() -> bool:
    product = limits.product_in_force(on_device=True)
    if limits.mode() == "off" or not product or product.name not in _TRAINING:
        return False
    caller = sys._getframe().f_back
    if caller and caller.f_globals.get("__name__") in _KEEP_FLOAT64:
        return False
    _warn_of_float32()
    return True


def register() -> None:
    native.implement("report_violation", report_violation)
    native.implement("replaces_float64", _replaces_float64)
