/* Each element of gradInput becomes the sum of the elements of gradOut that it was upsampled to. */
#ifndef FOOTHILL_ACLNNOP_UPSAMPLE_NEAREST_3D_BACKWARD_H
#define FOOTHILL_ACLNNOP_UPSAMPLE_NEAREST_3D_BACKWARD_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

FOOTHILL_API aclnnStatus aclnnUpsampleNearest3dBackwardGetWorkspaceSize(
    const aclTensor* gradOut, const aclIntArray* outputSize, const aclIntArray* inputSize,
    double scalesD, double scalesH, double scalesW, aclTensor* gradInput, uint64_t* workspaceSize,
    aclOpExecutor** executor);

FOOTHILL_API aclnnStatus aclnnUpsampleNearest3dBackward(void* workspace, uint64_t workspaceSize,
                                                        aclOpExecutor* executor,
                                                        aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
