/* `make generate` writes this file. Edit the declarations in src/foothill/acl/operators. */
/* clang-format off */
#ifndef FOOTHILL_ACLNNOP_CONVOLUTION_H
#define FOOTHILL_ACLNNOP_CONVOLUTION_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out = torch.convolution of input, (N, C, ...), in 1 to 3 dimensions. A cubeMathType of 2
 * rounds input and weight to float16 first; 0, 1 and 3 change nothing. */
FOOTHILL_API aclnnStatus aclnnConvolutionGetWorkspaceSize(
    const aclTensor* input, const aclTensor* weight, const aclTensor* biasOptional,
    const aclIntArray* stride, const aclIntArray* padding, const aclIntArray* dilation,
    bool transposed, const aclIntArray* outputPadding, int64_t groups, aclTensor* out,
    int8_t cubeMathType, uint64_t* workspaceSize, aclOpExecutor** executor);
FOOTHILL_API aclnnStatus aclnnConvolution(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
