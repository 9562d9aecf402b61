/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_TRIANGULAR_SOLVE_H
#define FOOTHILL_ACLNNOP_TRIANGULAR_SOLVE_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* x solves a @ x = b, or with transpose a.T @ x = b. It reads the upper or lower triangle of a,
 * and with unitriangular takes the diagonal for 1s. Batches broadcast, and aCopy = a. */
FOOTHILL_API aclnnStatus aclnnTriangularSolveGetWorkspaceSize(
    const aclTensor* b, const aclTensor* a, bool upper, bool transpose, bool unitriangular,
    aclTensor* x, aclTensor* aCopy, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnTriangularSolve(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
