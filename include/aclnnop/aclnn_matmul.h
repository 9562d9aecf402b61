/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_MATMUL_H
#define FOOTHILL_ACLNNOP_MATMUL_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = self @ mat2, with vectors and broadcasting as in NumPy. Each tensor may have any of the
 * three float types, and the sums are float32. A cubeMathType of 2 first rounds float32 inputs
 * to float16; 0, 1 and 3 leave them as they are. */
FOOTHILL_API aclnnStatus aclnnMatmulGetWorkspaceSize(
    const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType,
    uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnMatmul(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
