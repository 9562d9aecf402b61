/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_LAYER_NORM_H
#define FOOTHILL_ACLNNOP_LAYER_NORM_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = (self - mean) * rstd * weightOptional + biasOptional, where rstd = 1 / sqrt(variance +
 * eps), over the last dimensions, whose sizes are normalizedShape. mean and rstd are float32. */
FOOTHILL_API aclnnStatus aclnnLayerNormGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* normalizedShape, const aclTensor* weightOptional,
    const aclTensor* biasOptional, double eps, aclTensor* out, aclTensor* meanOptional,
    aclTensor* rstdOptional, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnLayerNorm(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
