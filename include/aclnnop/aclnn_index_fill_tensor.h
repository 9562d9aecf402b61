/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_INDEX_FILL_TENSOR_H
#define FOOTHILL_ACLNNOP_INDEX_FILL_TENSOR_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* selfRef[index[i]] = value, along dim. A negative entry counts from the end. */
FOOTHILL_API aclnnStatus aclnnInplaceIndexFillTensorGetWorkspaceSize(
    aclTensor* selfRef, int64_t dim, const aclIntArray* index, const aclScalar* value,
    uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnInplaceIndexFillTensor(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
