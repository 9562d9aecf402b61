/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_REFLECTION_PAD1D_H
#define FOOTHILL_ACLNNOP_REFLECTION_PAD1D_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = self, (N, C, L) or (C, L), mirrored about its ends for padding[0] elements before and
 * padding[1] after. */
FOOTHILL_API aclnnStatus aclnnReflectionPad1dGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* padding, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnReflectionPad1d(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
