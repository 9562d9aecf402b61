"""A test record for each kernel operator. The generic tests run over these.

Importing this package must not import PyTorch: tests/install.sh runs some tests without it.
"""

from kernel_records import (
    add_rms_norm_quant,
    dynamic_quant,
    exp_segsum,
    hifloat8,
    norm,
    quantize,
    rms_norm,
    rms_norm_backward,
    rotary,
    swiglu,
    upsample_nearest3d,
)

_FAMILIES = (
    add_rms_norm_quant,
    upsample_nearest3d,
    exp_segsum,
    norm,
    rms_norm,
    rms_norm_backward,
    swiglu,
    rotary,
    dynamic_quant,
    quantize,
    hifloat8,
)
RECORDS = {record.name: record for family in _FAMILIES for record in family.RECORDS}
