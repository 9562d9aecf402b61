"""Rotary embedding."""

from foothill.acl import small_kernels
from foothill.acl.composite_phase import aclnn
from foothill.composite import rotary

# llama.cpp declares this operator itself, with a const output. So the operator must keep a header
# of its own, which llama.cpp does not include.
aclnn(
    "aclnnRotaryPositionEmbedding(const aclTensor* x, const aclTensor* cos, const aclTensor* sin, "
    "int64_t mode, aclTensor* out)",
    renames={"x": "self", "cos": "r1", "sin": "r2", "mode": "rotary_mode"},
    codes={"mode": ["half", "interleave"]},
    constants={"rotate": None},
    summary="out = x * cos + turn(x) * sin, where turn makes each pair (a, b) into (-b, a). "
    "In the last dimension, of size D, mode 0 ('half') pairs element j with j + D/2, and mode 1 "
    "('interleave') 2j with 2j + 1.",
    kernel=small_kernels.rotary,
)(rotary.rotary_mul)
