/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_RMS_NORM_H
#define FOOTHILL_ACLNNOP_RMS_NORM_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* rstd = 1 / sqrt(mean(x**2) + eps); y = x * rstd * gamma. */
FOOTHILL_API aclnnStatus aclnnRmsNormGetWorkspaceSize(
    const aclTensor* x, const aclTensor* gamma, double eps, aclTensor* y, aclTensor* rstd,
    uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnRmsNorm(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
