/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_HARDSIGMOID_H
#define FOOTHILL_ACLNNOP_HARDSIGMOID_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = clamp(self + 3, 0, 6) / 6. */
FOOTHILL_API aclnnStatus aclnnHardsigmoidGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnHardsigmoid(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
