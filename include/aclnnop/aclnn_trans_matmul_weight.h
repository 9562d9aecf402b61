/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_TRANS_MATMUL_WEIGHT_H
#define FOOTHILL_ACLNNOP_TRANS_MATMUL_WEIGHT_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Leaves the bytes as they are. A device would move them into its NZ format, after which only a
 * product could read them. */
FOOTHILL_API aclnnStatus aclnnTransMatmulWeightGetWorkspaceSize(
    aclTensor* weightRef, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnTransMatmulWeight(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

/* The number of elements, once the last two sizes are rounded up to multiples of 16. */
FOOTHILL_API aclnnStatus aclnnCalculateMatmulWeightSizeV2(
    const aclIntArray* tensorShape, aclDataType dataType, uint64_t* size);

#ifdef __cplusplus
}
#endif

#endif
