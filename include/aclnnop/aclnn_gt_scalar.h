/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_GT_SCALAR_H
#define FOOTHILL_ACLNNOP_GT_SCALAR_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = 1 where self is above other, and 0 elsewhere. The types may differ. */
FOOTHILL_API aclnnStatus aclnnGtScalarGetWorkspaceSize(
    const aclTensor* self, const aclScalar* other, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnGtScalar(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
