/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_GROUP_NORM_H
#define FOOTHILL_ACLNNOP_GROUP_NORM_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = (self - mean) * rstd * gammaOptional + betaOptional, where rstd = 1 / sqrt(variance +
 * eps), over each group. self is (batchSize, channels, ...), with area elements in a channel.
 * gammaOptional and betaOptional are (channels,), and mean and rstd are float32 (batchSize,
 * groups). */
FOOTHILL_API aclnnStatus aclnnGroupNormGetWorkspaceSize(
    const aclTensor* self, const aclTensor* gammaOptional, const aclTensor* betaOptional,
    int64_t batchSize, int64_t channels, int64_t area, int64_t groups, double eps, aclTensor* out,
    aclTensor* mean, aclTensor* rstd, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnGroupNorm(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
