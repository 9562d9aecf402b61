/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_ROLL_H
#define FOOTHILL_ACLNNOP_ROLL_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = self, rotated by shifts[i] places along dims[i]. With no dims, as one vector. */
FOOTHILL_API aclnnStatus aclnnRollGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* shifts, const aclIntArray* dims, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnRoll(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
