/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_BATCH_MATMUL_H
#define FOOTHILL_ACLNNOP_BATCH_MATMUL_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = self @ mat2, for (B, M, K) and (B, K, N), where either B may be 1. It computes as
 * aclnnMatmul does. */
FOOTHILL_API aclnnStatus aclnnBatchMatMulGetWorkspaceSize(
    const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType,
    uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnBatchMatMul(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
