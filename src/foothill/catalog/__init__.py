"""A record for each operator. Generic tests, the commands and the benchmark read these."""

from foothill.catalog import (
    add_rms_norm_quant,
    conversions,
    norms,
    rms_norms,
    segment_sums,
    upsampling,
)

RECORDS = {
    record.name: record
    for family in (add_rms_norm_quant, upsampling, segment_sums, norms, rms_norms, conversions)
    for record in family.RECORDS
}
