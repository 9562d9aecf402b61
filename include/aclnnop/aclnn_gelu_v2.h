/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_GELU_V2_H
#define FOOTHILL_ACLNNOP_GELU_V2_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = GELU of self. approximate is 0 for its erf form, or 1 for its tanh form. */
FOOTHILL_API aclnnStatus aclnnGeluV2GetWorkspaceSize(
    const aclTensor* self, int64_t approximate, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnGeluV2(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
