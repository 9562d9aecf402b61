/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_CONSTANT_PAD_ND_H
#define FOOTHILL_ACLNNOP_CONSTANT_PAD_ND_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = self, with value around it. pad has a count before and after each dimension, from the
 * last backwards. A negative one crops. */
FOOTHILL_API aclnnStatus aclnnConstantPadNdGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* pad, const aclScalar* value, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnConstantPadNd(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
