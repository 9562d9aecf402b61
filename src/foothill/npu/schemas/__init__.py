"""torch_npu's schemas, each joined to its composite. A module holds a family.

Its docstring is the family's heading in the manual.
"""

from foothill.npu.schemas import (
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

# In the manual's order.
FAMILIES = (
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
