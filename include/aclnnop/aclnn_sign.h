/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_SIGN_H
#define FOOTHILL_ACLNNOP_SIGN_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = -1, 0 or 1, by the sign of self. A NaN gives 0. */
FOOTHILL_API aclnnStatus aclnnSignGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnSign(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
