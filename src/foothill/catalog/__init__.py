"""A record for each operator that `run`, `cases`, `compare` or `bench` offers."""

from foothill.catalog import (
    add_rms_norm_quant,
    dynamic_quant,
    exp_segsum,
    norm,
    rms_norm,
    rms_norm_backward,
    rotary,
    swiglu,
    upsample_nearest3d,
)

_FAMILIES = (
    *(add_rms_norm_quant, upsample_nearest3d, exp_segsum, norm),
    *(rms_norm, rms_norm_backward, swiglu, rotary, dynamic_quant),
)
RECORDS = {record.name: record for family in _FAMILIES for record in family.RECORDS}
