/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_COPY_H
#define FOOTHILL_ACLNNOP_COPY_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* selfRef = src, which is broadcast, and converted as by aclnnCast. */
FOOTHILL_API aclnnStatus aclnnInplaceCopyGetWorkspaceSize(
    aclTensor* selfRef, const aclTensor* src, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnInplaceCopy(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
