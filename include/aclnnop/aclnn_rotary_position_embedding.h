/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_ROTARY_POSITION_EMBEDDING_H
#define FOOTHILL_ACLNNOP_ROTARY_POSITION_EMBEDDING_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = x * cos + turn(x) * sin, where turn makes each pair (a, b) into (-b, a). In the last
 * dimension, of size D, mode 0 ('half') pairs element j with j + D/2, and mode 1 ('interleave')
 * 2j with 2j + 1. */
FOOTHILL_API aclnnStatus aclnnRotaryPositionEmbeddingGetWorkspaceSize(
    const aclTensor* x, const aclTensor* cos, const aclTensor* sin, int64_t mode, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnRotaryPositionEmbedding(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
