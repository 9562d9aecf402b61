/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_SIN_H
#define FOOTHILL_ACLNNOP_SIN_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* selfRef = sin(selfRef). */
FOOTHILL_API aclnnStatus aclnnInplaceSinGetWorkspaceSize(
    aclTensor* selfRef, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnInplaceSin(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

/* out = sin(self). */
FOOTHILL_API aclnnStatus aclnnSinGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnSin(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
