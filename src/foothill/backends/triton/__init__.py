"""The GPU kernels, with the same entry points as the CPU's.

Kernels take bare addresses and strides, so any view that a plan describes can be launched.
"""

from foothill.backends.triton.dynamic_quant_kernels import dynamic_quant
from foothill.backends.triton.exp_segsum_kernels import exp_segsum, exp_segsum_backward
from foothill.backends.triton.hifloat8_kernels import hifloat8
from foothill.backends.triton.launching import check_device
from foothill.backends.triton.norm_kernels import norm, prefix_norms
from foothill.backends.triton.rms_norm_backward_kernels import rms_norm_backward
from foothill.backends.triton.rotary_kernels import rotary
from foothill.backends.triton.row_kernels import row_kernel
from foothill.backends.triton.swiglu_kernels import swiglu, swiglu_backward
from foothill.backends.triton.upsample_kernels import upsample

__all__ = [
    "check_device",
    "dynamic_quant",
    "exp_segsum",
    "exp_segsum_backward",
    "hifloat8",
    "norm",
    "prefix_norms",
    "rms_norm_backward",
    "rotary",
    "row_kernel",
    "swiglu",
    "swiglu_backward",
    "upsample",
]
