"""Activations."""

from foothill.acl.composite_phase import aclnn
from foothill.composite import activations

aclnn("aclnnSwiGlu(const aclTensor* x, int64_t dim, aclTensor* out)", renames={"x": "self"})(
    activations.swiglu
)
