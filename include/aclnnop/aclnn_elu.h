/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_ELU_H
#define FOOTHILL_ACLNNOP_ELU_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = scale * self where self is above 0, and scale * alpha * (exp(inputScale * self) - 1)
 * elsewhere. */
FOOTHILL_API aclnnStatus aclnnEluGetWorkspaceSize(
    const aclTensor* self, const aclScalar* alpha, const aclScalar* scale,
    const aclScalar* inputScale, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnElu(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
