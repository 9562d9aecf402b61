/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_UPSAMPLE_NEAREST_2D_H
#define FOOTHILL_ACLNNOP_UPSAMPLE_NEAREST_2D_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = self, (N, C, H, W), resized to outputSize as torch.nn.functional.interpolate does in
 * mode 'nearest'. */
FOOTHILL_API aclnnStatus aclnnUpsampleNearest2dGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* outputSize, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnUpsampleNearest2d(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
