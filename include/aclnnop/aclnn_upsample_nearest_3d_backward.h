/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_UPSAMPLE_NEAREST_3D_BACKWARD_H
#define FOOTHILL_ACLNNOP_UPSAMPLE_NEAREST_3D_BACKWARD_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Each element of gradInput is the sum of gradOut over the outputs that copied it. */
FOOTHILL_API aclnnStatus aclnnUpsampleNearest3dBackwardGetWorkspaceSize(
    const aclTensor* gradOut, const aclIntArray* outputSize, const aclIntArray* inputSize,
    double scalesD, double scalesH, double scalesW, aclTensor* gradInput, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnUpsampleNearest3dBackward(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
