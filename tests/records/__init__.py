"""A record for each torch_npu call. The modules are the families of foothill.npu.schemas."""

from records import (
    activations,
    attention,
    formats,
    loss,
    matmul,
    moe,
    quantization,
    rms_norm,
    rotary,
)

_FAMILIES = rms_norm, activations, rotary, loss, quantization, matmul, moe, attention, formats
RECORDS = {record.name: record for family in _FAMILIES for record in family.RECORDS}
