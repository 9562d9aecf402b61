/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_SWI_GLU_H
#define FOOTHILL_ACLNNOP_SWI_GLU_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = a * sigmoid(a) * b, where a is the first half of `x` along `dim` and b the second. */
FOOTHILL_API aclnnStatus aclnnSwiGluGetWorkspaceSize(
    const aclTensor* x, int64_t dim, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnSwiGlu(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
