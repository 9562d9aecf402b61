"""The operators in float64 NumPy, formula for formula. They share no arithmetic with the kernels.

Each takes its operator's arguments and refuses the same calls. `rounded=False` gives the float64
values before their last rounding.

Here a name such as `swiglu` is the function, which hides the module of that name. Import a module's
other names with `from foothill.reference.swiglu import ...`.
"""

from foothill.reference.add_rms_norm_quant import add_rms_norm_quant
from foothill.reference.dynamic_quant import add_rms_norm_dynamic_quant, dynamic_quant
from foothill.reference.exp_segsum import exp_segsum, exp_segsum_backward
from foothill.reference.norm import norm, normf
from foothill.reference.rms_norm import rms_norm
from foothill.reference.rotary import rotary
from foothill.reference.swiglu import swiglu
from foothill.reference.upsample_nearest3d import upsample_nearest3d, upsample_nearest3d_backward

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
