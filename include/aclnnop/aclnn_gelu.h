/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_GELU_H
#define FOOTHILL_ACLNNOP_GELU_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = GELU of self, in its erf form. */
FOOTHILL_API aclnnStatus aclnnGeluGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnGelu(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
