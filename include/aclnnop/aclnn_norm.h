/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_NORM_H
#define FOOTHILL_ACLNNOP_NORM_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = the p-norm of self over dims, as torch.linalg.vector_norm. Empty dims means all. */
FOOTHILL_API aclnnStatus aclnnNormGetWorkspaceSize(
    const aclTensor* self, const aclScalar* p, const aclIntArray* dims, bool keepDim,
    aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnNorm(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
