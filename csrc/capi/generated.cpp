// `make generate` writes this file. Edit the declarations in src/foothill/acl/operators.
// clang-format off
#include "aclnnop/aclnn_abs.h"
#include "aclnnop/aclnn_add.h"
#include "aclnnop/aclnn_add_rms_norm.h"
#include "aclnnop/aclnn_add_rms_norm_quant.h"
#include "aclnnop/aclnn_arange.h"
#include "aclnnop/aclnn_argmax.h"
#include "aclnnop/aclnn_argsort.h"
#include "aclnnop/aclnn_avgpool2d.h"
#include "aclnnop/aclnn_batch_matmul.h"
#include "aclnnop/aclnn_cast.h"
#include "aclnnop/aclnn_cat.h"
#include "aclnnop/aclnn_clamp.h"
#include "aclnnop/aclnn_constant_pad_nd.h"
#include "aclnnop/aclnn_convolution.h"
#include "aclnnop/aclnn_copy.h"
#include "aclnnop/aclnn_cos.h"
#include "aclnnop/aclnn_cumsum.h"
#include "aclnnop/aclnn_div.h"
#include "aclnnop/aclnn_elu.h"
#include "aclnnop/aclnn_eq_tensor.h"
#include "aclnnop/aclnn_exp.h"
#include "aclnnop/aclnn_exp_segsum_backward.h"
#include "aclnnop/aclnn_fill_scalar.h"
#include "aclnnop/aclnn_fused_infer_attention_score_v2.h"
#include "aclnnop/aclnn_gather_v2.h"
#include "aclnnop/aclnn_geglu.h"
#include "aclnnop/aclnn_gelu.h"
#include "aclnnop/aclnn_gelu_v2.h"
#include "aclnnop/aclnn_ger.h"
#include "aclnnop/aclnn_group_norm.h"
#include "aclnnop/aclnn_gt_scalar.h"
#include "aclnnop/aclnn_hardsigmoid.h"
#include "aclnnop/aclnn_hardswish.h"
#include "aclnnop/aclnn_im2col.h"
#include "aclnnop/aclnn_index_copy.h"
#include "aclnnop/aclnn_index_fill_tensor.h"
#include "aclnnop/aclnn_index_select.h"
#include "aclnnop/aclnn_layer_norm.h"
#include "aclnnop/aclnn_leaky_relu.h"
#include "aclnnop/aclnn_log.h"
#include "aclnnop/aclnn_logsoftmax.h"
#include "aclnnop/aclnn_matmul.h"
#include "aclnnop/aclnn_max_pool.h"
#include "aclnnop/aclnn_mean.h"
#include "aclnnop/aclnn_mm.h"
#include "aclnnop/aclnn_mul.h"
#include "aclnnop/aclnn_mv.h"
#include "aclnnop/aclnn_neg.h"
#include "aclnnop/aclnn_norm.h"
#include "aclnnop/aclnn_permute.h"
#include "aclnnop/aclnn_pow.h"
#include "aclnnop/aclnn_pow_tensor_tensor.h"
#include "aclnnop/aclnn_reduce_sum.h"
#include "aclnnop/aclnn_reflection_pad1d.h"
#include "aclnnop/aclnn_relu.h"
#include "aclnnop/aclnn_repeat.h"
#include "aclnnop/aclnn_repeat_interleave.h"
#include "aclnnop/aclnn_rms_norm.h"
#include "aclnnop/aclnn_roll.h"
#include "aclnnop/aclnn_rotary_position_embedding.h"
#include "aclnnop/aclnn_sigmoid.h"
#include "aclnnop/aclnn_sign.h"
#include "aclnnop/aclnn_silu.h"
#include "aclnnop/aclnn_sin.h"
#include "aclnnop/aclnn_slice.h"
#include "aclnnop/aclnn_softmax.h"
#include "aclnnop/aclnn_softmax_cross_entropy_with_logits.h"
#include "aclnnop/aclnn_softplus.h"
#include "aclnnop/aclnn_sqrt.h"
#include "aclnnop/aclnn_sub.h"
#include "aclnnop/aclnn_swi_glu.h"
#include "aclnnop/aclnn_tanh.h"
#include "aclnnop/aclnn_threshold.h"
#include "aclnnop/aclnn_trans_matmul_weight.h"
#include "aclnnop/aclnn_triangular_solve.h"
#include "aclnnop/aclnn_tril.h"
#include "aclnnop/aclnn_triu.h"
#include "aclnnop/aclnn_upsample_nearest_2d.h"
#include "aclnnop/aclnn_upsample_nearest_3d_backward.h"
#include "aclnnop/aclnn_weight_quant_batch_matmul_v2.h"
#include "aclnnop/aclnn_zero.h"
#include "call.h"

#define FORWARD(...) { return foothill::call<aclnnStatus>(__func__, __VA_ARGS__); }
#define SECOND_PHASE(name) \
  aclnnStatus name(void* workspace, uint64_t size, aclOpExecutor* executor, aclrtStream stream) \
  FORWARD(workspace, size, executor, stream)

aclnnStatus aclnnAbsGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, out, workspaceSize, executor)
SECOND_PHASE(aclnnAbs)

aclnnStatus aclnnAddGetWorkspaceSize(
    const aclTensor* self, const aclTensor* other, const aclScalar* alpha, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, other, alpha, out, workspaceSize, executor)
SECOND_PHASE(aclnnAdd)

aclnnStatus aclnnAddRmsNormGetWorkspaceSize(
    const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma, double eps, aclTensor* y,
    aclTensor* rstd, aclTensor* x, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(x1, x2, gamma, eps, y, rstd, x, workspaceSize, executor)
SECOND_PHASE(aclnnAddRmsNorm)

aclnnStatus aclnnAddRmsNormQuantGetWorkspaceSize(
    const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma, const aclTensor* scales1,
    const aclTensor* scales2Optional, const aclTensor* zeroPoints1Optional,
    const aclTensor* zeroPoints2Optional, int64_t axis, double epsilon, bool divMode,
    aclTensor* y1Out, aclTensor* y2Out, aclTensor* xOut, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(
    x1, x2, gamma, scales1, scales2Optional, zeroPoints1Optional, zeroPoints2Optional, axis,
    epsilon, divMode, y1Out, y2Out, xOut, workspaceSize, executor)
SECOND_PHASE(aclnnAddRmsNormQuant)

aclnnStatus aclnnArangeGetWorkspaceSize(
    const aclScalar* start, const aclScalar* end, const aclScalar* step, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(start, end, step, out, workspaceSize, executor)
SECOND_PHASE(aclnnArange)

aclnnStatus aclnnArgMaxGetWorkspaceSize(
    const aclTensor* self, int64_t dim, bool keepDim, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, dim, keepDim, out, workspaceSize, executor)
SECOND_PHASE(aclnnArgMax)

aclnnStatus aclnnArgsortGetWorkspaceSize(
    const aclTensor* self, int64_t dim, bool descending, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, dim, descending, out, workspaceSize, executor)
SECOND_PHASE(aclnnArgsort)

aclnnStatus aclnnAvgPool2dGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* kernel, const aclIntArray* stride,
    const aclIntArray* padding, bool ceilMode, bool countIncludePad, int64_t divisorOverride,
    int8_t cubeMathType, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(
    self, kernel, stride, padding, ceilMode, countIncludePad, divisorOverride, cubeMathType, out,
    workspaceSize, executor)
SECOND_PHASE(aclnnAvgPool2d)

aclnnStatus aclnnBatchMatMulGetWorkspaceSize(
    const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, mat2, out, cubeMathType, workspaceSize, executor)
SECOND_PHASE(aclnnBatchMatMul)

aclnnStatus aclnnCastGetWorkspaceSize(
    const aclTensor* self, aclDataType dtype, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, dtype, out, workspaceSize, executor)
SECOND_PHASE(aclnnCast)

aclnnStatus aclnnCatGetWorkspaceSize(
    const aclTensorList* tensors, int64_t dim, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(tensors, dim, out, workspaceSize, executor)
SECOND_PHASE(aclnnCat)

aclnnStatus aclnnClampGetWorkspaceSize(
    const aclTensor* self, const aclScalar* minOptional, const aclScalar* maxOptional,
    aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, minOptional, maxOptional, out, workspaceSize, executor)
SECOND_PHASE(aclnnClamp)

aclnnStatus aclnnClampMinGetWorkspaceSize(
    const aclTensor* self, const aclScalar* min, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, min, out, workspaceSize, executor)
SECOND_PHASE(aclnnClampMin)

aclnnStatus aclnnConstantPadNdGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* pad, const aclScalar* value, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, pad, value, out, workspaceSize, executor)
SECOND_PHASE(aclnnConstantPadNd)

aclnnStatus aclnnConvolutionGetWorkspaceSize(
    const aclTensor* input, const aclTensor* weight, const aclTensor* biasOptional,
    const aclIntArray* stride, const aclIntArray* padding, const aclIntArray* dilation,
    bool transposed, const aclIntArray* outputPadding, int64_t groups, aclTensor* out,
    int8_t cubeMathType, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(
    input, weight, biasOptional, stride, padding, dilation, transposed, outputPadding, groups, out,
    cubeMathType, workspaceSize, executor)
SECOND_PHASE(aclnnConvolution)

aclnnStatus aclnnCosGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, out, workspaceSize, executor)
SECOND_PHASE(aclnnCos)

aclnnStatus aclnnCumsumGetWorkspaceSize(
    const aclTensor* self, int64_t dim, aclDataType dtype, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, dim, dtype, out, workspaceSize, executor)
SECOND_PHASE(aclnnCumsum)

aclnnStatus aclnnDivGetWorkspaceSize(
    const aclTensor* self, const aclTensor* other, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, other, out, workspaceSize, executor)
SECOND_PHASE(aclnnDiv)

aclnnStatus aclnnEluGetWorkspaceSize(
    const aclTensor* self, const aclScalar* alpha, const aclScalar* scale,
    const aclScalar* inputScale, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, alpha, scale, inputScale, out, workspaceSize, executor)
SECOND_PHASE(aclnnElu)

aclnnStatus aclnnEqTensorGetWorkspaceSize(
    const aclTensor* self, const aclTensor* other, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, other, out, workspaceSize, executor)
SECOND_PHASE(aclnnEqTensor)

aclnnStatus aclnnExpGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, out, workspaceSize, executor)
SECOND_PHASE(aclnnExp)

aclnnStatus aclnnExpSegsumBackwardGetWorkspaceSize(
    const aclTensor* gradOutput, const aclTensor* gradSelf, aclTensor* gradInput,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(gradOutput, gradSelf, gradInput, workspaceSize, executor)
SECOND_PHASE(aclnnExpSegsumBackward)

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
    aclOpExecutor** executor)
  FORWARD(
    query, key, value, pseShiftOptional, attenMaskOptional, actualSeqLengthsOptional,
    actualSeqLengthsKvOptional, deqScale1Optional, quantScale1Optional, deqScale2Optional,
    quantScale2Optional, quantOffset2Optional, antiquantScaleOptional, antiquantOffsetOptional,
    blockTableOptional, queryPaddingSizeOptional, kvPaddingSizeOptional, keyAntiquantScaleOptional,
    keyAntiquantOffsetOptional, valueAntiquantScaleOptional, valueAntiquantOffsetOptional,
    keySharedPrefixOptional, valueSharedPrefixOptional, actualSharedPrefixLenOptional, numHeads,
    scaleValue, preTokens, nextTokens, inputLayout, numKeyValueHeads, sparseMode, innerPrecise,
    blockSize, antiquantMode, softmaxLseFlag, keyAntiquantMode, valueAntiquantMode, attentionOut,
    softmaxLseOptional, workspaceSize, executor)
SECOND_PHASE(aclnnFusedInferAttentionScoreV2)

aclnnStatus aclnnGatherV2GetWorkspaceSize(
    const aclTensor* self, int64_t dim, const aclTensor* index, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, dim, index, out, workspaceSize, executor)
SECOND_PHASE(aclnnGatherV2)

aclnnStatus aclnnGeGluV3GetWorkspaceSize(
    const aclTensor* self, int64_t dim, int64_t approximate, bool activateLeft, aclTensor* out,
    aclTensor* gelu, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, dim, approximate, activateLeft, out, gelu, workspaceSize, executor)
SECOND_PHASE(aclnnGeGluV3)

aclnnStatus aclnnGeluGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, out, workspaceSize, executor)
SECOND_PHASE(aclnnGelu)

aclnnStatus aclnnGeluV2GetWorkspaceSize(
    const aclTensor* self, int64_t approximate, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, approximate, out, workspaceSize, executor)
SECOND_PHASE(aclnnGeluV2)

aclnnStatus aclnnGerGetWorkspaceSize(
    const aclTensor* self, const aclTensor* vec2, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, vec2, out, workspaceSize, executor)
SECOND_PHASE(aclnnGer)

aclnnStatus aclnnGroupNormGetWorkspaceSize(
    const aclTensor* self, const aclTensor* gammaOptional, const aclTensor* betaOptional,
    int64_t batchSize, int64_t channels, int64_t area, int64_t groups, double eps, aclTensor* out,
    aclTensor* mean, aclTensor* rstd, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(
    self, gammaOptional, betaOptional, batchSize, channels, area, groups, eps, out, mean, rstd,
    workspaceSize, executor)
SECOND_PHASE(aclnnGroupNorm)

aclnnStatus aclnnGtScalarGetWorkspaceSize(
    const aclTensor* self, const aclScalar* other, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, other, out, workspaceSize, executor)
SECOND_PHASE(aclnnGtScalar)

aclnnStatus aclnnHardsigmoidGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, out, workspaceSize, executor)
SECOND_PHASE(aclnnHardsigmoid)

aclnnStatus aclnnHardswishGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, out, workspaceSize, executor)
SECOND_PHASE(aclnnHardswish)

aclnnStatus aclnnIm2colGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* kernel, const aclIntArray* dilation,
    const aclIntArray* padding, const aclIntArray* stride, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, kernel, dilation, padding, stride, out, workspaceSize, executor)
SECOND_PHASE(aclnnIm2col)

aclnnStatus aclnnIndexSelectGetWorkspaceSize(
    const aclTensor* self, int64_t dim, const aclTensor* index, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, dim, index, out, workspaceSize, executor)
SECOND_PHASE(aclnnIndexSelect)

aclnnStatus aclnnInplaceAddGetWorkspaceSize(
    aclTensor* selfRef, const aclTensor* other, const aclScalar* alpha, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(selfRef, other, alpha, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceAdd)

aclnnStatus aclnnInplaceAddsGetWorkspaceSize(
    aclTensor* selfRef, const aclScalar* other, const aclScalar* alpha, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(selfRef, other, alpha, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceAdds)

aclnnStatus aclnnInplaceClampMaxGetWorkspaceSize(
    aclTensor* selfRef, const aclScalar* max, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(selfRef, max, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceClampMax)

aclnnStatus aclnnInplaceCopyGetWorkspaceSize(
    aclTensor* selfRef, const aclTensor* src, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(selfRef, src, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceCopy)

aclnnStatus aclnnInplaceCosGetWorkspaceSize(
    aclTensor* selfRef, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(selfRef, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceCos)

aclnnStatus aclnnInplaceDivGetWorkspaceSize(
    aclTensor* selfRef, const aclTensor* other, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(selfRef, other, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceDiv)

aclnnStatus aclnnInplaceDivsGetWorkspaceSize(
    aclTensor* selfRef, const aclScalar* other, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(selfRef, other, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceDivs)

aclnnStatus aclnnInplaceEqTensorGetWorkspaceSize(
    aclTensor* selfRef, const aclTensor* other, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(selfRef, other, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceEqTensor)

aclnnStatus aclnnInplaceExpGetWorkspaceSize(
    aclTensor* selfRef, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(selfRef, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceExp)

aclnnStatus aclnnInplaceFillScalarGetWorkspaceSize(
    aclTensor* selfRef, const aclScalar* value, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(selfRef, value, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceFillScalar)

aclnnStatus aclnnInplaceIndexCopyGetWorkspaceSize(
    aclTensor* selfRef, int64_t dim, const aclTensor* index, const aclTensor* source,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(selfRef, dim, index, source, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceIndexCopy)

aclnnStatus aclnnInplaceIndexFillTensorGetWorkspaceSize(
    aclTensor* selfRef, int64_t dim, const aclIntArray* index, const aclScalar* value,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(selfRef, dim, index, value, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceIndexFillTensor)

aclnnStatus aclnnInplaceMulGetWorkspaceSize(
    aclTensor* selfRef, const aclTensor* other, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(selfRef, other, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceMul)

aclnnStatus aclnnInplaceMulsGetWorkspaceSize(
    aclTensor* selfRef, const aclScalar* other, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(selfRef, other, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceMuls)

aclnnStatus aclnnInplacePowTensorTensorGetWorkspaceSize(
    aclTensor* selfRef, const aclTensor* exponent, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(selfRef, exponent, workspaceSize, executor)
SECOND_PHASE(aclnnInplacePowTensorTensor)

aclnnStatus aclnnInplaceSinGetWorkspaceSize(
    aclTensor* selfRef, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(selfRef, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceSin)

aclnnStatus aclnnInplaceSubGetWorkspaceSize(
    aclTensor* selfRef, const aclTensor* other, const aclScalar* alpha, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(selfRef, other, alpha, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceSub)

aclnnStatus aclnnInplaceSubsGetWorkspaceSize(
    aclTensor* selfRef, const aclScalar* other, const aclScalar* alpha, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(selfRef, other, alpha, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceSubs)

aclnnStatus aclnnInplaceThresholdGetWorkspaceSize(
    aclTensor* selfRef, const aclScalar* threshold, const aclScalar* value, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(selfRef, threshold, value, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceThreshold)

aclnnStatus aclnnInplaceTriuGetWorkspaceSize(
    aclTensor* selfRef, int64_t diagonal, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(selfRef, diagonal, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceTriu)

aclnnStatus aclnnInplaceZeroGetWorkspaceSize(
    aclTensor* selfRef, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(selfRef, workspaceSize, executor)
SECOND_PHASE(aclnnInplaceZero)

aclnnStatus aclnnLayerNormGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* normalizedShape, const aclTensor* weightOptional,
    const aclTensor* biasOptional, double eps, aclTensor* out, aclTensor* meanOptional,
    aclTensor* rstdOptional, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(
    self, normalizedShape, weightOptional, biasOptional, eps, out, meanOptional, rstdOptional,
    workspaceSize, executor)
SECOND_PHASE(aclnnLayerNorm)

aclnnStatus aclnnLeakyReluGetWorkspaceSize(
    const aclTensor* self, const aclScalar* slope, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, slope, out, workspaceSize, executor)
SECOND_PHASE(aclnnLeakyRelu)

aclnnStatus aclnnLogGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, out, workspaceSize, executor)
SECOND_PHASE(aclnnLog)

aclnnStatus aclnnLogSoftmaxGetWorkspaceSize(
    const aclTensor* self, int64_t dim, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, dim, out, workspaceSize, executor)
SECOND_PHASE(aclnnLogSoftmax)

aclnnStatus aclnnMatmulGetWorkspaceSize(
    const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, mat2, out, cubeMathType, workspaceSize, executor)
SECOND_PHASE(aclnnMatmul)

aclnnStatus aclnnMaxPoolGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* kernel, const aclIntArray* stride, int64_t autoPad,
    const aclIntArray* pads, const aclIntArray* dilation, int64_t ceilMode, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, kernel, stride, autoPad, pads, dilation, ceilMode, out, workspaceSize, executor)
SECOND_PHASE(aclnnMaxPool)

aclnnStatus aclnnMeanGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* dims, bool keepDim, aclDataType dtype, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, dims, keepDim, dtype, out, workspaceSize, executor)
SECOND_PHASE(aclnnMean)

aclnnStatus aclnnMmGetWorkspaceSize(
    const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, mat2, out, cubeMathType, workspaceSize, executor)
SECOND_PHASE(aclnnMm)

aclnnStatus aclnnMulGetWorkspaceSize(
    const aclTensor* self, const aclTensor* other, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, other, out, workspaceSize, executor)
SECOND_PHASE(aclnnMul)

aclnnStatus aclnnMulsGetWorkspaceSize(
    const aclTensor* self, const aclScalar* other, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, other, out, workspaceSize, executor)
SECOND_PHASE(aclnnMuls)

aclnnStatus aclnnMvGetWorkspaceSize(
    const aclTensor* self, const aclTensor* vec, aclTensor* out, int8_t cubeMathType,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, vec, out, cubeMathType, workspaceSize, executor)
SECOND_PHASE(aclnnMv)

aclnnStatus aclnnNegGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, out, workspaceSize, executor)
SECOND_PHASE(aclnnNeg)

aclnnStatus aclnnNormGetWorkspaceSize(
    const aclTensor* self, const aclScalar* p, const aclIntArray* dims, bool keepDim,
    aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, p, dims, keepDim, out, workspaceSize, executor)
SECOND_PHASE(aclnnNorm)

aclnnStatus aclnnPermuteGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* dims, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, dims, out, workspaceSize, executor)
SECOND_PHASE(aclnnPermute)

aclnnStatus aclnnPowScalarTensorGetWorkspaceSize(
    const aclScalar* self, const aclTensor* exponent, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, exponent, out, workspaceSize, executor)
SECOND_PHASE(aclnnPowScalarTensor)

aclnnStatus aclnnReduceSumGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* dims, bool keepDim, aclDataType dtype, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, dims, keepDim, dtype, out, workspaceSize, executor)
SECOND_PHASE(aclnnReduceSum)

aclnnStatus aclnnReflectionPad1dGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* padding, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, padding, out, workspaceSize, executor)
SECOND_PHASE(aclnnReflectionPad1d)

aclnnStatus aclnnReluGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, out, workspaceSize, executor)
SECOND_PHASE(aclnnRelu)

aclnnStatus aclnnRepeatGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* repeats, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, repeats, out, workspaceSize, executor)
SECOND_PHASE(aclnnRepeat)

aclnnStatus aclnnRepeatInterleaveIntWithDimGetWorkspaceSize(
    const aclTensor* self, int64_t repeats, int64_t dim, int64_t outputSize, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, repeats, dim, outputSize, out, workspaceSize, executor)
SECOND_PHASE(aclnnRepeatInterleaveIntWithDim)

aclnnStatus aclnnRmsNormGetWorkspaceSize(
    const aclTensor* x, const aclTensor* gamma, double eps, aclTensor* y, aclTensor* rstd,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(x, gamma, eps, y, rstd, workspaceSize, executor)
SECOND_PHASE(aclnnRmsNorm)

aclnnStatus aclnnRollGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* shifts, const aclIntArray* dims, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, shifts, dims, out, workspaceSize, executor)
SECOND_PHASE(aclnnRoll)

aclnnStatus aclnnRotaryPositionEmbeddingGetWorkspaceSize(
    const aclTensor* x, const aclTensor* cos, const aclTensor* sin, int64_t mode, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(x, cos, sin, mode, out, workspaceSize, executor)
SECOND_PHASE(aclnnRotaryPositionEmbedding)

aclnnStatus aclnnSigmoidGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, out, workspaceSize, executor)
SECOND_PHASE(aclnnSigmoid)

aclnnStatus aclnnSignGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, out, workspaceSize, executor)
SECOND_PHASE(aclnnSign)

aclnnStatus aclnnSiluGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, out, workspaceSize, executor)
SECOND_PHASE(aclnnSilu)

aclnnStatus aclnnSinGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, out, workspaceSize, executor)
SECOND_PHASE(aclnnSin)

aclnnStatus aclnnSliceGetWorkspaceSize(
    const aclTensor* self, int64_t dim, int64_t start, int64_t end, int64_t step, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, dim, start, end, step, out, workspaceSize, executor)
SECOND_PHASE(aclnnSlice)

aclnnStatus aclnnSoftmaxGetWorkspaceSize(
    const aclTensor* self, int64_t dim, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, dim, out, workspaceSize, executor)
SECOND_PHASE(aclnnSoftmax)

aclnnStatus aclnnSoftmaxCrossEntropyWithLogitsGetWorkspaceSize(
    const aclTensor* logits, const aclTensor* labels, aclTensor* loss, aclTensor* backprop,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(logits, labels, loss, backprop, workspaceSize, executor)
SECOND_PHASE(aclnnSoftmaxCrossEntropyWithLogits)

aclnnStatus aclnnSoftplusGetWorkspaceSize(
    const aclTensor* self, const aclScalar* beta, const aclScalar* threshold, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, beta, threshold, out, workspaceSize, executor)
SECOND_PHASE(aclnnSoftplus)

aclnnStatus aclnnSqrtGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, out, workspaceSize, executor)
SECOND_PHASE(aclnnSqrt)

aclnnStatus aclnnSubGetWorkspaceSize(
    const aclTensor* self, const aclTensor* other, const aclScalar* alpha, aclTensor* out,
    uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, other, alpha, out, workspaceSize, executor)
SECOND_PHASE(aclnnSub)

aclnnStatus aclnnSwiGluGetWorkspaceSize(
    const aclTensor* x, int64_t dim, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(x, dim, out, workspaceSize, executor)
SECOND_PHASE(aclnnSwiGlu)

aclnnStatus aclnnTanhGetWorkspaceSize(
    const aclTensor* self, aclTensor* out, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(self, out, workspaceSize, executor)
SECOND_PHASE(aclnnTanh)

aclnnStatus aclnnTransMatmulWeightGetWorkspaceSize(
    aclTensor* weightRef, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(weightRef, workspaceSize, executor)
SECOND_PHASE(aclnnTransMatmulWeight)

aclnnStatus aclnnTriangularSolveGetWorkspaceSize(
    const aclTensor* b, const aclTensor* a, bool upper, bool transpose, bool unitriangular,
    aclTensor* x, aclTensor* aCopy, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(b, a, upper, transpose, unitriangular, x, aCopy, workspaceSize, executor)
SECOND_PHASE(aclnnTriangularSolve)

aclnnStatus aclnnTrilGetWorkspaceSize(
    const aclTensor* self, int64_t diagonal, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, diagonal, out, workspaceSize, executor)
SECOND_PHASE(aclnnTril)

aclnnStatus aclnnTriuGetWorkspaceSize(
    const aclTensor* self, int64_t diagonal, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, diagonal, out, workspaceSize, executor)
SECOND_PHASE(aclnnTriu)

aclnnStatus aclnnUpsampleNearest2dGetWorkspaceSize(
    const aclTensor* self, const aclIntArray* outputSize, aclTensor* out, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(self, outputSize, out, workspaceSize, executor)
SECOND_PHASE(aclnnUpsampleNearest2d)

aclnnStatus aclnnUpsampleNearest3dBackwardGetWorkspaceSize(
    const aclTensor* gradOut, const aclIntArray* outputSize, const aclIntArray* inputSize,
    double scalesD, double scalesH, double scalesW, aclTensor* gradInput, uint64_t* workspaceSize,
    aclOpExecutor** executor)
  FORWARD(
    gradOut, outputSize, inputSize, scalesD, scalesH, scalesW, gradInput, workspaceSize, executor)
SECOND_PHASE(aclnnUpsampleNearest3dBackward)

aclnnStatus aclnnWeightQuantBatchMatmulV2GetWorkspaceSize(
    const aclTensor* x, const aclTensor* weight, const aclTensor* antiquantScale,
    const aclTensor* antiquantOffsetOptional, const aclTensor* quantScaleOptional,
    const aclTensor* quantOffsetOptional, const aclTensor* biasOptional, int antiquantGroupSize,
    aclTensor* y, uint64_t* workspaceSize, aclOpExecutor** executor)
  FORWARD(
    x, weight, antiquantScale, antiquantOffsetOptional, quantScaleOptional, quantOffsetOptional,
    biasOptional, antiquantGroupSize, y, workspaceSize, executor)
SECOND_PHASE(aclnnWeightQuantBatchMatmulV2)
