/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_REDUCE_SUM_H
#define FOOTHILL_ACLNNOP_REDUCE_SUM_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = the sum of self over dims, as dtype. Empty dims means all. */
FOOTHILL_API aclnnStatus aclnnReduceSumGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* dims, bool keepDim, aclDataType dtype, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnReduceSum(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
