/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_LEAKY_RELU_H
#define FOOTHILL_ACLNNOP_LEAKY_RELU_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = self where it is above 0, and slope * self elsewhere. */
FOOTHILL_API aclnnStatus aclnnLeakyReluGetWorkspaceSize(
    const aclTensor* self, const aclScalar* slope, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnLeakyRelu(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
