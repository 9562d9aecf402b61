"""RMSNorm."""

from foothill.acl.composite_phase import aclnn
from foothill.composite import rms_norm

aclnn(
    "aclnnRmsNorm(const aclTensor* x, const aclTensor* gamma, double eps, aclTensor* y, "
    "aclTensor* rstd)",
    renames={"x": "self", "eps": "epsilon"},
)(rms_norm.rms_norm)
