/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_MV_H
#define FOOTHILL_ACLNNOP_MV_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = self @ vec, for (M, K) and (K,). It computes as aclnnMatmul does. */
FOOTHILL_API aclnnStatus aclnnMvGetWorkspaceSize(
    const aclTensor* self, const aclTensor* vec, aclTensor* out, int8_t cubeMathType,
    uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnMv(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
