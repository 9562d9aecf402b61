/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_REPEAT_INTERLEAVE_H
#define FOOTHILL_ACLNNOP_REPEAT_INTERLEAVE_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = self, with each element repeats times in a row along dim, to a size of outputSize. */
FOOTHILL_API aclnnStatus aclnnRepeatInterleaveIntWithDimGetWorkspaceSize(
    const aclTensor* self, int64_t repeats, int64_t dim, int64_t outputSize, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnRepeatInterleaveIntWithDim(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
