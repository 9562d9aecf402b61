/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_ARGMAX_H
#define FOOTHILL_ACLNNOP_ARGMAX_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = the place of the first largest element along dim, as int32 or int64. NaN is largest. */
FOOTHILL_API aclnnStatus aclnnArgMaxGetWorkspaceSize(
    const aclTensor* self, int64_t dim, bool keepDim, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnArgMax(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
