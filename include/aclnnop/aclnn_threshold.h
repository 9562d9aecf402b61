/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_THRESHOLD_H
#define FOOTHILL_ACLNNOP_THRESHOLD_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* selfRef = value where selfRef is at most threshold, and selfRef elsewhere. */
FOOTHILL_API aclnnStatus aclnnInplaceThresholdGetWorkspaceSize(
    aclTensor* selfRef, const aclScalar* threshold, const aclScalar* value, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnInplaceThreshold(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
