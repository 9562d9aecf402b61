/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_ARANGE_H
#define FOOTHILL_ACLNNOP_ARANGE_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out[i] = start + i * step, for ceil((end - start) / step) elements, computed in float64. That
 * count may be taken in float32 or in float64. */
FOOTHILL_API aclnnStatus aclnnArangeGetWorkspaceSize(
    const aclScalar* start, const aclScalar* end, const aclScalar* step, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnArange(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
