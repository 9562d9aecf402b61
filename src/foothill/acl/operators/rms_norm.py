"""RMSNorm."""

from foothill.acl import small_kernels
from foothill.acl.composite_phase import aclnn
from foothill.acl.outputs import SharedOutputs
from foothill.composite import rms_norm
from foothill.core.tensor import overlap

aclnn(
    "aclnnRmsNorm(const aclTensor* x, const aclTensor* gamma, double eps, aclTensor* y, "
    "aclTensor* rstd)",
    renames={"x": "self", "eps": "epsilon"},
    kernel=small_kernels.rms_norm,
)(rms_norm.rms_norm)

aclnn(
    "aclnnAddRmsNorm(const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma, double eps, "
    "aclTensor* y, aclTensor* rstd, aclTensor* x)",
    renames={"eps": "epsilon"},
    summary="x = x1 + x2; y and rstd are aclnnRmsNorm's of x.",
    shared_outputs=SharedOutputs(
        "x",
        "y",
        overlap.is_same,
        "For llama.cpp, y may be exactly x, and that memory then holds y.",
    ),
    kernel=small_kernels.add_rms_norm,
)(rms_norm.add_rms_norm)
