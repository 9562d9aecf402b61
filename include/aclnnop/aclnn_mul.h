/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_MUL_H
#define FOOTHILL_ACLNNOP_MUL_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = self * other, with broadcasting. */
FOOTHILL_API aclnnStatus aclnnMulGetWorkspaceSize(
    const aclTensor* self, const aclTensor* other, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnMul(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
