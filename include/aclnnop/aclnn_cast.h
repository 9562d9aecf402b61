/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_CAST_H
#define FOOTHILL_ACLNNOP_CAST_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = self, as dtype. Floats round to nearest even. Into integers they are truncated, and must
 * fit. */
FOOTHILL_API aclnnStatus aclnnCastGetWorkspaceSize(
    const aclTensor* self, aclDataType dtype, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnCast(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
