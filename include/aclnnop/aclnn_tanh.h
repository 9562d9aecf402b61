/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_TANH_H
#define FOOTHILL_ACLNNOP_TANH_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = tanh(self). */
FOOTHILL_API aclnnStatus aclnnTanhGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnTanh(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
