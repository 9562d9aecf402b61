/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_GEGLU_H
#define FOOTHILL_ACLNNOP_GEGLU_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* gelu = GELU of the second half of self along dim, or with activateLeft of the first; out =
 * gelu * the other half. approximate is 0 for the erf form, or 1 for the tanh form. */
FOOTHILL_API aclnnStatus aclnnGeGluV3GetWorkspaceSize(
    const aclTensor* self, int64_t dim, int64_t approximate, bool activateLeft, aclTensor* out,
    aclTensor* gelu, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnGeGluV3(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
