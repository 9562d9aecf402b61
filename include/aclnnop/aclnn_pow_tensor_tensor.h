/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_POW_TENSOR_TENSOR_H
#define FOOTHILL_ACLNNOP_POW_TENSOR_TENSOR_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* selfRef = pow(selfRef, exponent), with broadcasting. */
FOOTHILL_API aclnnStatus aclnnInplacePowTensorTensorGetWorkspaceSize(
    aclTensor* selfRef, const aclTensor* exponent, uint64_t* workspaceSize,
    aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnInplacePowTensorTensor(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
