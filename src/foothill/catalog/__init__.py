"""A record for each operator that `run`, `cases`, `compare` or `bench` offers."""

from foothill.catalog import (
    add_rms_norm_quant,
    dynamic_quant,
    norms,
    rms_norm_backward,
    rms_norms,
    rotary,
    segment_sums,
    swiglu,
    upsampling,
)

_FAMILIES = (
    *(add_rms_norm_quant, upsampling, segment_sums, norms),
    *(rms_norms, rms_norm_backward, swiglu, rotary, dynamic_quant),
)
RECORDS = {record.name: record for family in _FAMILIES for record in family.RECORDS}
