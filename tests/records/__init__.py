"""A record for each torch_npu call. The modules are the families of foothill.npu.schemas."""

from records import (
    activations,
    attention,
    communication,
    formats,
    loss,
    matmul,
    moe,
    optimizers,
    quantization,
    recurrent,
    rms_norm,
    rotary,
    sampling,
)

_FAMILIES = (
    rms_norm,
    activations,
    rotary,
    loss,
    quantization,
    matmul,
    moe,
    communication,
    attention,
    recurrent,
    sampling,
    optimizers,
    formats,
)
RECORDS = {record.name: record for family in _FAMILIES for record in family.RECORDS}
