/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_TRIL_H
#define FOOTHILL_ACLNNOP_TRIL_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = self where column - row <= diagonal, and 0 elsewhere. */
FOOTHILL_API aclnnStatus aclnnTrilGetWorkspaceSize(
    const aclTensor* self, int64_t diagonal, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnTril(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
