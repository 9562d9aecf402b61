/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_CLAMP_H
#define FOOTHILL_ACLNNOP_CLAMP_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = self, raised to minOptional and then lowered to maxOptional. One of those must be given. */
FOOTHILL_API aclnnStatus aclnnClampGetWorkspaceSize(
    const aclTensor* self, const aclScalar* minOptional, const aclScalar* maxOptional,
    aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnClamp(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

/* out = self, raised to min where it is below that. */
FOOTHILL_API aclnnStatus aclnnClampMinGetWorkspaceSize(
    const aclTensor* self, const aclScalar* min, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnClampMin(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

/* selfRef = selfRef, lowered to max where it is above that. */
FOOTHILL_API aclnnStatus aclnnInplaceClampMaxGetWorkspaceSize(
    aclTensor* selfRef, const aclScalar* max, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnInplaceClampMax(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
