/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_RELU_H
#define FOOTHILL_ACLNNOP_RELU_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = max(self, 0). */
FOOTHILL_API aclnnStatus aclnnReluGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnRelu(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
