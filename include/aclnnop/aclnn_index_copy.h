/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_INDEX_COPY_H
#define FOOTHILL_ACLNNOP_INDEX_COPY_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* selfRef[index[i]] = source[i], along dim. index is a vector, with nothing negative. It may
 * name a place twice only for equal slices, since the order of the writes is not defined. */
FOOTHILL_API aclnnStatus aclnnInplaceIndexCopyGetWorkspaceSize(
    aclTensor* selfRef, int64_t dim, const aclTensor* index, const aclTensor* source,
    uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnInplaceIndexCopy(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
