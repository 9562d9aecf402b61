/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_ADD_RMS_NORM_QUANT_H
#define FOOTHILL_ACLNNOP_ADD_RMS_NORM_QUANT_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* xOut = x1 + x2. y1Out and y2Out are its RMSNorm, quantised by each pair of scales and zero
 * points. */
FOOTHILL_API aclnnStatus aclnnAddRmsNormQuantGetWorkspaceSize(
    const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma, const aclTensor* scales1,
    const aclTensor* scales2Optional, const aclTensor* zeroPoints1Optional,
    const aclTensor* zeroPoints2Optional, int64_t axis, double epsilon, bool divMode,
    aclTensor* y1Out, aclTensor* y2Out, aclTensor* xOut, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnAddRmsNormQuant(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
