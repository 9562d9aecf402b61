/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_SOFTMAX_H
#define FOOTHILL_ACLNNOP_SOFTMAX_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = exp(self) / the sum of exp(self) along dim. A row that is all -inf gives NaN. */
FOOTHILL_API aclnnStatus aclnnSoftmaxGetWorkspaceSize(
    const aclTensor* self, int64_t dim, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnSoftmax(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
