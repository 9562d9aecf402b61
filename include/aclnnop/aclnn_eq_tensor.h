/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_EQ_TENSOR_H
#define FOOTHILL_ACLNNOP_EQ_TENSOR_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = 1 where self equals other, and 0 elsewhere, with broadcasting. The types may differ. */
FOOTHILL_API aclnnStatus aclnnEqTensorGetWorkspaceSize(
    const aclTensor* self, const aclTensor* other, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnEqTensor(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

/* selfRef = 1 where selfRef equals other, and 0 elsewhere, with broadcasting. The types may
 * differ. */
FOOTHILL_API aclnnStatus aclnnInplaceEqTensorGetWorkspaceSize(
    aclTensor* selfRef, const aclTensor* other, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnInplaceEqTensor(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
