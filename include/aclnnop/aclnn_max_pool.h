/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_MAX_POOL_H
#define FOOTHILL_ACLNNOP_MAX_POOL_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = torch.nn.functional.max_pool2d of self. autoPad must be 0. pads has four entries, which
 * must be equal, since no caller shows their order. */
FOOTHILL_API aclnnStatus aclnnMaxPoolGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* kernel, const aclIntArray* stride, int64_t autoPad,
    const aclIntArray* pads, const aclIntArray* dilation, int64_t ceilMode, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnMaxPool(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
