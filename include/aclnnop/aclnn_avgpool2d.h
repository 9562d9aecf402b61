/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_AVGPOOL2D_H
#define FOOTHILL_ACLNNOP_AVGPOOL2D_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = torch.nn.functional.avg_pool2d of self. A divisorOverride of 0 means none. A
 * cubeMathType of 2 rounds self to float16 first; 0, 1 and 3 change nothing. */
FOOTHILL_API aclnnStatus aclnnAvgPool2dGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* kernel, const aclIntArray* stride,
    const aclIntArray* padding, bool ceilMode, bool countIncludePad, int64_t divisorOverride,
    int8_t cubeMathType, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnAvgPool2d(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
