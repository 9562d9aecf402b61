// `make generate` writes this file. Edit the declarations in src/foothill/acl/operators.
// clang-format off
#include "aclnnop/aclnn_add.h"
#include "aclnnop/aclnn_add_rms_norm_quant.h"
#include "aclnnop/aclnn_batch_matmul.h"
#include "aclnnop/aclnn_cat.h"
#include "aclnnop/aclnn_exp_segsum_backward.h"
#include "aclnnop/aclnn_fused_infer_attention_score_v2.h"
#include "aclnnop/aclnn_matmul.h"
#include "aclnnop/aclnn_mm.h"
#include "aclnnop/aclnn_mul.h"
#include "aclnnop/aclnn_mv.h"
#include "aclnnop/aclnn_rms_norm.h"
#include "aclnnop/aclnn_swi_glu.h"
#include "aclnnop/aclnn_trans_matmul_weight.h"
#include "aclnnop/aclnn_upsample_nearest_3d_backward.h"
#include "aclnnop/aclnn_weight_quant_batch_matmul_v2.h"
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

aclnnStatus aclnnBatchMatMulGetWorkspaceSize(
    const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return foothill::call<aclnnStatus>(
      __func__, self, mat2, out, cubeMathType, workspaceSize, executor);
}

aclnnStatus aclnnBatchMatMul(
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

aclnnStatus aclnnFusedInferAttentionScoreV2GetWorkspaceSize(
    const aclTensor* query, const aclTensorList* key, const aclTensorList* value,
    const aclTensor* pseShiftOptional, const aclTensor* attenMaskOptional,
    const aclIntArray* actualSeqLengthsOptional, const aclIntArray* actualSeqLengthsKvOptional,
    const aclTensor* deqScale1Optional, const aclTensor* quantScale1Optional,
    const aclTensor* deqScale2Optional, const aclTensor* quantScale2Optional,
    const aclTensor* quantOffset2Optional, const aclTensor* antiquantScaleOptional,
    const aclTensor* antiquantOffsetOptional, const aclTensor* blockTableOptional,
    const aclTensor* queryPaddingSizeOptional, const aclTensor* kvPaddingSizeOptional,
    const aclTensor* keyAntiquantScaleOptional, const aclTensor* keyAntiquantOffsetOptional,
    const aclTensor* valueAntiquantScaleOptional, const aclTensor* valueAntiquantOffsetOptional,
    const aclTensor* keySharedPrefixOptional, const aclTensor* valueSharedPrefixOptional,
    const aclIntArray* actualSharedPrefixLenOptional, int64_t numHeads, double scaleValue,
    int64_t preTokens, int64_t nextTokens, char* inputLayout, int64_t numKeyValueHeads,
    int64_t sparseMode, int64_t innerPrecise, int64_t blockSize, int64_t antiquantMode,
    bool softmaxLseFlag, int64_t keyAntiquantMode, int64_t valueAntiquantMode,
    aclTensor* attentionOut, aclTensor* softmaxLseOptional, uint64_t* workspaceSize,
    aclOpExecutor** executor) {
  return foothill::call<aclnnStatus>(
      __func__, query, key, value, pseShiftOptional, attenMaskOptional, actualSeqLengthsOptional,
      actualSeqLengthsKvOptional, deqScale1Optional, quantScale1Optional, deqScale2Optional,
      quantScale2Optional, quantOffset2Optional, antiquantScaleOptional, antiquantOffsetOptional,
      blockTableOptional, queryPaddingSizeOptional, kvPaddingSizeOptional,
      keyAntiquantScaleOptional, keyAntiquantOffsetOptional, valueAntiquantScaleOptional,
      valueAntiquantOffsetOptional, keySharedPrefixOptional, valueSharedPrefixOptional,
      actualSharedPrefixLenOptional, numHeads, scaleValue, preTokens, nextTokens, inputLayout,
      numKeyValueHeads, sparseMode, innerPrecise, blockSize, antiquantMode, softmaxLseFlag,
      keyAntiquantMode, valueAntiquantMode, attentionOut, softmaxLseOptional, workspaceSize,
      executor);
}

aclnnStatus aclnnFusedInferAttentionScoreV2(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream) {
  return foothill::call<aclnnStatus>(__func__, workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnMatmulGetWorkspaceSize(
    const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return foothill::call<aclnnStatus>(
      __func__, self, mat2, out, cubeMathType, workspaceSize, executor);
}

aclnnStatus aclnnMatmul(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream) {
  return foothill::call<aclnnStatus>(__func__, workspace, workspaceSize, executor, stream);
}

aclnnStatus aclnnMmGetWorkspaceSize(
    const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return foothill::call<aclnnStatus>(
      __func__, self, mat2, out, cubeMathType, workspaceSize, executor);
}

aclnnStatus aclnnMm(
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

aclnnStatus aclnnMvGetWorkspaceSize(
    const aclTensor* self, const aclTensor* vec, aclTensor* out, int8_t cubeMathType,
    uint64_t* workspaceSize, aclOpExecutor** executor) {
  return foothill::call<aclnnStatus>(
      __func__, self, vec, out, cubeMathType, workspaceSize, executor);
}

aclnnStatus aclnnMv(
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

aclnnStatus aclnnTransMatmulWeightGetWorkspaceSize(
    aclTensor* weightRef, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return foothill::call<aclnnStatus>(__func__, weightRef, workspaceSize, executor);
}

aclnnStatus aclnnTransMatmulWeight(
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

aclnnStatus aclnnWeightQuantBatchMatmulV2GetWorkspaceSize(
    const aclTensor* x, const aclTensor* weight, const aclTensor* antiquantScale,
    const aclTensor* antiquantOffsetOptional, const aclTensor* quantScaleOptional,
    const aclTensor* quantOffsetOptional, const aclTensor* biasOptional, int antiquantGroupSize,
    aclTensor* y, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return foothill::call<aclnnStatus>(
      __func__, x, weight, antiquantScale, antiquantOffsetOptional, quantScaleOptional,
      quantOffsetOptional, biasOptional, antiquantGroupSize, y, workspaceSize, executor);
}

aclnnStatus aclnnWeightQuantBatchMatmulV2(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream) {
  return foothill::call<aclnnStatus>(__func__, workspace, workspaceSize, executor, stream);
}
