/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_INDEX_SELECT_H
#define FOOTHILL_ACLNNOP_INDEX_SELECT_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out[i] = self[index[i]], along dim. index is a vector, with nothing negative. */
FOOTHILL_API aclnnStatus aclnnIndexSelectGetWorkspaceSize(
    const aclTensor* self, int64_t dim, const aclTensor* index, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnIndexSelect(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
