/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_ARGSORT_H
#define FOOTHILL_ACLNNOP_ARGSORT_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = the places that sort self along dim, as int64. It is stable, and NaN is largest. */
FOOTHILL_API aclnnStatus aclnnArgsortGetWorkspaceSize(
    const aclTensor* self, int64_t dim, bool descending, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnArgsort(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
