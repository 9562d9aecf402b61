// `make generate` writes this file. Edit the declarations in src/foothill/acl/operators.
// clang-format off
#include "aclnnop/aclnn_add.h"
#include "aclnnop/aclnn_add_rms_norm_quant.h"
#include "aclnnop/aclnn_cat.h"
#include "aclnnop/aclnn_exp_segsum_backward.h"
#include "aclnnop/aclnn_mul.h"
#include "aclnnop/aclnn_rms_norm.h"
#include "aclnnop/aclnn_swi_glu.h"
#include "aclnnop/aclnn_upsample_nearest_3d_backward.h"
#include "call.h"

aclnnStatus aclnnAddGetWorkspaceSize(
    const aclTensor* self, const aclTensor* other, const aclScalar* alpha, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return foothill::call<aclnnStatus>(__func__, self, other, alpha, out, workspaceSize, executor);
}

aclnnStatus aclnnAdd(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream) {
  return foothill::call<aclnnStatus>(__func__, workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnAddRmsNormQuantGetWorkspaceSize(
    const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma, const aclTensor* scales1,
    const aclTensor* scales2Optional, const aclTensor* zeroPoints1Optional,
    const aclTensor* zeroPoints2Optional, int64_t axis, double epsilon, bool divMode,
    aclTensor* y1Out, aclTensor* y2Out, aclTensor* xOut, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return foothill::call<aclnnStatus>(
      __func__, x1, x2, gamma, scales1, scales2Optional, zeroPoints1Optional, zeroPoints2Optional,
      axis, epsilon, divMode, y1Out, y2Out, xOut, workspaceSize, executor);
}

aclnnStatus aclnnAddRmsNormQuant(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream) {
  return foothill::call<aclnnStatus>(__func__, workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnCatGetWorkspaceSize(
    const aclTensorList* tensors, int64_t dim, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return foothill::call<aclnnStatus>(__func__, tensors, dim, out, workspaceSize, executor);
}

aclnnStatus aclnnCat(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream) {
  return foothill::call<aclnnStatus>(__func__, workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnExpSegsumBackwardGetWorkspaceSize(
    const aclTensor* gradOutput, const aclTensor* gradSelf, aclTensor* gradInput,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return foothill::call<aclnnStatus>(
      __func__, gradOutput, gradSelf, gradInput, workspaceSize, executor);
}

aclnnStatus aclnnExpSegsumBackward(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream) {
  return foothill::call<aclnnStatus>(__func__, workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnMulGetWorkspaceSize(
    const aclTensor* self, const aclTensor* other, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return foothill::call<aclnnStatus>(__func__, self, other, out, workspaceSize, executor);
}

aclnnStatus aclnnMul(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream) {
  return foothill::call<aclnnStatus>(__func__, workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnRmsNormGetWorkspaceSize(
    const aclTensor* x, const aclTensor* gamma, double eps, aclTensor* y, aclTensor* rstd,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return foothill::call<aclnnStatus>(__func__, x, gamma, eps, y, rstd, workspaceSize, executor);
}

aclnnStatus aclnnRmsNorm(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream) {
  return foothill::call<aclnnStatus>(__func__, workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnSwiGluGetWorkspaceSize(
    const aclTensor* x, int64_t dim, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return foothill::call<aclnnStatus>(__func__, x, dim, out, workspaceSize, executor);
}

aclnnStatus aclnnSwiGlu(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream) {
  return foothill::call<aclnnStatus>(__func__, workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnUpsampleNearest3dBackwardGetWorkspaceSize(
    const aclTensor* gradOut, const aclIntArray* outputSize, const aclIntArray* inputSize,
    double scalesD, double scalesH, double scalesW, aclTensor* gradInput, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return foothill::call<aclnnStatus>(
      __func__, gradOut, outputSize, inputSize, scalesD, scalesH, scalesW, gradInput, workspaceSize,
      executor);
}

aclnnStatus aclnnUpsampleNearest3dBackward(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream) {
  return foothill::call<aclnnStatus>(__func__, workspace, workspaceSize, executor, stream);
}
