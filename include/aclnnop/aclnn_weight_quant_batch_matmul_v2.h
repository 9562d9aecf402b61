/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_WEIGHT_QUANT_BATCH_MATMUL_V2_H
#define FOOTHILL_ACLNNOP_WEIGHT_QUANT_BATCH_MATMUL_V2_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* y = x @ ((weight + antiquantOffsetOptional) * antiquantScale) + biasOptional, as in
 * npu_weight_quant_batchmatmul. weight is int8 or int4, and each scale serves antiquantGroupSize
 * of its rows, or all of them if that is 0. quantScaleOptional and quantOffsetOptional are not
 * implemented. */
FOOTHILL_API aclnnStatus aclnnWeightQuantBatchMatmulV2GetWorkspaceSize(
    const aclTensor* x, const aclTensor* weight, const aclTensor* antiquantScale,
    const aclTensor* antiquantOffsetOptional, const aclTensor* quantScaleOptional,
    const aclTensor* quantOffsetOptional, const aclTensor* biasOptional, int antiquantGroupSize,
    aclTensor* y, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnWeightQuantBatchMatmulV2(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
