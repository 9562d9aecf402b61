/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_EXP_SEGSUM_BACKWARD_H
#define FOOTHILL_ACLNNOP_EXP_SEGSUM_BACKWARD_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* gradInput[k] is the sum of gradOutput[i, j] * gradSelf[i, j] over i >= k and j < k. */
FOOTHILL_API aclnnStatus aclnnExpSegsumBackwardGetWorkspaceSize(
    const aclTensor* gradOutput, const aclTensor* gradSelf, aclTensor* gradInput,
    uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnExpSegsumBackward(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
