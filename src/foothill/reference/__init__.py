"""The operators in float64 NumPy, formula for formula. They share no arithmetic with the kernels.

Each takes its operator's arguments and refuses the same calls. `rounded=False` gives the float64
values before their last rounding.
"""

from foothill.reference.dynamic_quants import add_rms_norm_dynamic_quant, dynamic_quant
from foothill.reference.gates import swiglu
from foothill.reference.norms import norm, normf
from foothill.reference.rms_norms import add_rms_norm_quant, rms_norm
from foothill.reference.rotations import rotary
from foothill.reference.segment_sums import exp_segsum, exp_segsum_backward
from foothill.reference.upsampling import upsample_nearest3d, upsample_nearest3d_backward

__all__ = [
    "add_rms_norm_dynamic_quant",
    "add_rms_norm_quant",
    "dynamic_quant",
    "exp_segsum",
    "exp_segsum_backward",
    "norm",
    "normf",
    "rms_norm",
    "rotary",
    "swiglu",
    "upsample_nearest3d",
    "upsample_nearest3d_backward",
]
