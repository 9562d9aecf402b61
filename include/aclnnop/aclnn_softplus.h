/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_SOFTPLUS_H
#define FOOTHILL_ACLNNOP_SOFTPLUS_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = log(1 + exp(beta * self)) / beta, or self where beta * self is above threshold. */
FOOTHILL_API aclnnStatus aclnnSoftplusGetWorkspaceSize(
    const aclTensor* self, const aclScalar* beta, const aclScalar* threshold, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnSoftplus(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
