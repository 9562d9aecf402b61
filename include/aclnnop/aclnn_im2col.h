/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_IM2COL_H
#define FOOTHILL_ACLNNOP_IM2COL_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = a column for each window of self, as torch.nn.functional.unfold: (N, C, H, W) gives (N,
 * C * kH * kW, windows). Each list has the height first. */
FOOTHILL_API aclnnStatus aclnnIm2colGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* kernel, const aclIntArray* dilation,
    const aclIntArray* padding, const aclIntArray* stride, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnIm2col(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
