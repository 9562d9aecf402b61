/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_MM_H
#define FOOTHILL_ACLNNOP_MM_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = self @ mat2, for (M, K) and (K, N). It computes as aclnnMatmul does. */
FOOTHILL_API aclnnStatus aclnnMmGetWorkspaceSize(
    const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType,
    uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnMm(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
