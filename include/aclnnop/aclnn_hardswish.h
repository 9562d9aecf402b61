/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_HARDSWISH_H
#define FOOTHILL_ACLNNOP_HARDSWISH_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = self * clamp(self + 3, 0, 6) / 6. */
FOOTHILL_API aclnnStatus aclnnHardswishGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnHardswish(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
