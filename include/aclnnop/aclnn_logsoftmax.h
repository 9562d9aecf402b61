/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_LOGSOFTMAX_H
#define FOOTHILL_ACLNNOP_LOGSOFTMAX_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = self - log(the sum of exp(self) along dim). */
FOOTHILL_API aclnnStatus aclnnLogSoftmaxGetWorkspaceSize(
    const aclTensor* self, int64_t dim, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnLogSoftmax(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
