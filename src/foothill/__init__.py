"""Runs code for Huawei Ascend with no Ascend device."""

import importlib
from types import ModuleType

from foothill import acl, hifloat8, npu, reference
from foothill.backends.cpu.settings import get_num_threads, set_num_threads
from foothill.core.errors import AclError
from foothill.core.products import product
from foothill.ops.add_rms_norm_quant import add_rms_norm_quant
from foothill.ops.dynamic_quant import add_rms_norm_dynamic_quant, dynamic_quant
from foothill.ops.exp_segsum import exp_segsum, exp_segsum_backward
from foothill.ops.norm import norm, normf
from foothill.ops.rms_norm import rms_norm
from foothill.ops.rotary import rotary
from foothill.ops.swiglu import swiglu
from foothill.ops.upsample_nearest3d import upsample_nearest3d, upsample_nearest3d_backward

__version__ = "0.2.0"

__all__ = [
    "AclError",
    "acl",
    "add_rms_norm_dynamic_quant",
    "add_rms_norm_quant",
    "dynamic_quant",
    "exp_segsum",
    "exp_segsum_backward",
    "get_num_threads",
    "hifloat8",
    "norm",
    "normf",
    "npu",
    "product",
    "reference",
    "rms_norm",
    "rotary",
    "set_num_threads",
    "swiglu",
    "upsample_nearest3d",
    "upsample_nearest3d_backward",
]


def __getattr__(name: str) -> ModuleType:
    """foothill.torch is imported on first use, since it imports PyTorch."""
    if name == "torch":
        return importlib.import_module("foothill.torch")
    raise AttributeError(f"module 'foothill' has no attribute {name!r}")
