/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_REPEAT_H
#define FOOTHILL_ACLNNOP_REPEAT_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = self, tiled repeats[i] times along dimension i. Extra entries come first. */
FOOTHILL_API aclnnStatus aclnnRepeatGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* repeats, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnRepeat(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
