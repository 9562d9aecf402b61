"""The GPU kernels, with the same entry points as the CPU's.

Kernels take bare addresses and strides, so any view that a plan describes can be launched.
"""

from foothill.backends.triton.exp_segsum_kernels import exp_segsum, exp_segsum_backward
from foothill.backends.triton.hifloat8_kernels import hifloat8
from foothill.backends.triton.launching import check_device
from foothill.backends.triton.norm_kernels import norm, prefix_norms
from foothill.backends.triton.row_kernels import row_kernel
from foothill.backends.triton.upsample_kernels import upsample

__all__ = [
    "check_device",
    "exp_segsum",
    "exp_segsum_backward",
    "hifloat8",
    "norm",
    "prefix_norms",
    "row_kernel",
    "upsample",
]
