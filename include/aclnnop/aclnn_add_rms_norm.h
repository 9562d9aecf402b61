/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_ADD_RMS_NORM_H
#define FOOTHILL_ACLNNOP_ADD_RMS_NORM_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* x = x1 + x2; y and rstd are aclnnRmsNorm's of x. */
FOOTHILL_API aclnnStatus aclnnAddRmsNormGetWorkspaceSize(
    const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma, double eps, aclTensor* y,
    aclTensor* rstd, aclTensor* x, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnAddRmsNorm(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
