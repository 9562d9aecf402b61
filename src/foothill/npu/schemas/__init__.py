"""torch_npu's schemas, each joined to its composite. A module holds a family.

Its docstring is the family's heading in the manual.
"""

from foothill.npu.schemas import (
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

# In the manual's order.
FAMILIES = rms_norm, activations, rotary, loss, quantization, matmul, moe, attention, formats
