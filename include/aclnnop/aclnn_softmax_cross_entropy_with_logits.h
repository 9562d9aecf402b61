/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_SOFTMAX_CROSS_ENTROPY_WITH_LOGITS_H
#define FOOTHILL_ACLNNOP_SOFTMAX_CROSS_ENTROPY_WITH_LOGITS_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* loss = -(the sum of labels * log_softmax(logits) in each row); backprop = softmax(logits) -
 * labels. The inputs are (N, C), and the outputs share a type. */
FOOTHILL_API aclnnStatus aclnnSoftmaxCrossEntropyWithLogitsGetWorkspaceSize(
    const aclTensor* logits, const aclTensor* labels, aclTensor* loss, aclTensor* backprop,
    uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnSoftmaxCrossEntropyWithLogits(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
