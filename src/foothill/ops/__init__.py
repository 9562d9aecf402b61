"""The kernel operators. Each module has their declarations and their plain functions."""

# Importing a module declares its operators, which is how PyTorch comes to know of them all.
from foothill.ops import (  # noqa: F401
    add_rms_norm_quant,
    dynamic_quant,
    exp_segsum,
    hifloat8,
    norm,
    quantize,
    rms_norm,
    rotary,
    swiglu,
    upsample_nearest3d,
)
