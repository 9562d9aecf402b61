/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_FILL_SCALAR_H
#define FOOTHILL_ACLNNOP_FILL_SCALAR_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* selfRef = value. A type of integers must hold it exactly. */
FOOTHILL_API aclnnStatus aclnnInplaceFillScalarGetWorkspaceSize(
    aclTensor* selfRef, const aclScalar* value, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnInplaceFillScalar(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
