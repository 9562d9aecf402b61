"""The two phases of each aclnn operator.

`make generate` writes this file. Edit the declarations in src/foothill/acl/operators.
"""

from collections.abc import Callable
from typing import Any

from foothill.acl.declaration import FirstPhase, first_phase
from foothill.acl.executors import second_phase
from foothill.acl.status import reports


def _second_phase(name: str) -> Callable[..., int]:
    def run(workspace: Any, workspaceSize: int, executor: Any, stream: Any = None) -> int:
        return second_phase(name, workspace, workspaceSize, executor, stream)

    run.__name__ = run.__qualname__ = name
    return reports()(run)


# fmt: off
__all__ = [
    "aclnnAbs", "aclnnAbsGetWorkspaceSize", "aclnnAdd", "aclnnAddGetWorkspaceSize",
    "aclnnAddRmsNorm", "aclnnAddRmsNormGetWorkspaceSize", "aclnnAddRmsNormQuant",
    "aclnnAddRmsNormQuantGetWorkspaceSize", "aclnnArange", "aclnnArangeGetWorkspaceSize",
    "aclnnArgMax", "aclnnArgMaxGetWorkspaceSize", "aclnnArgsort", "aclnnArgsortGetWorkspaceSize",
    "aclnnAvgPool2d", "aclnnAvgPool2dGetWorkspaceSize", "aclnnBatchMatMul",
    "aclnnBatchMatMulGetWorkspaceSize", "aclnnCast", "aclnnCastGetWorkspaceSize", "aclnnCat",
    "aclnnCatGetWorkspaceSize", "aclnnClamp", "aclnnClampGetWorkspaceSize", "aclnnClampMin",
    "aclnnClampMinGetWorkspaceSize", "aclnnConstantPadNd", "aclnnConstantPadNdGetWorkspaceSize",
    "aclnnConvolution", "aclnnConvolutionGetWorkspaceSize", "aclnnCos", "aclnnCosGetWorkspaceSize",
    "aclnnCumsum", "aclnnCumsumGetWorkspaceSize", "aclnnDiv", "aclnnDivGetWorkspaceSize",
    "aclnnElu", "aclnnEluGetWorkspaceSize", "aclnnEqTensor", "aclnnEqTensorGetWorkspaceSize",
    "aclnnExp", "aclnnExpGetWorkspaceSize", "aclnnExpSegsumBackward",
    "aclnnExpSegsumBackwardGetWorkspaceSize", "aclnnFusedInferAttentionScoreV2",
    "aclnnFusedInferAttentionScoreV2GetWorkspaceSize", "aclnnGatherV2",
    "aclnnGatherV2GetWorkspaceSize", "aclnnGeGluV3", "aclnnGeGluV3GetWorkspaceSize", "aclnnGelu",
    "aclnnGeluGetWorkspaceSize", "aclnnGeluV2", "aclnnGeluV2GetWorkspaceSize", "aclnnGer",
    "aclnnGerGetWorkspaceSize", "aclnnGroupNorm", "aclnnGroupNormGetWorkspaceSize", "aclnnGtScalar",
    "aclnnGtScalarGetWorkspaceSize", "aclnnHardsigmoid", "aclnnHardsigmoidGetWorkspaceSize",
    "aclnnHardswish", "aclnnHardswishGetWorkspaceSize", "aclnnIm2col",
    "aclnnIm2colGetWorkspaceSize", "aclnnIndexSelect", "aclnnIndexSelectGetWorkspaceSize",
    "aclnnInplaceAdd", "aclnnInplaceAddGetWorkspaceSize", "aclnnInplaceAdds",
    "aclnnInplaceAddsGetWorkspaceSize", "aclnnInplaceClampMax",
    "aclnnInplaceClampMaxGetWorkspaceSize", "aclnnInplaceCopy", "aclnnInplaceCopyGetWorkspaceSize",
    "aclnnInplaceCos", "aclnnInplaceCosGetWorkspaceSize", "aclnnInplaceDiv",
    "aclnnInplaceDivGetWorkspaceSize", "aclnnInplaceDivs", "aclnnInplaceDivsGetWorkspaceSize",
    "aclnnInplaceEqTensor", "aclnnInplaceEqTensorGetWorkspaceSize", "aclnnInplaceExp",
    "aclnnInplaceExpGetWorkspaceSize", "aclnnInplaceFillScalar",
    "aclnnInplaceFillScalarGetWorkspaceSize", "aclnnInplaceIndexCopy",
    "aclnnInplaceIndexCopyGetWorkspaceSize", "aclnnInplaceIndexFillTensor",
    "aclnnInplaceIndexFillTensorGetWorkspaceSize", "aclnnInplaceMul",
    "aclnnInplaceMulGetWorkspaceSize", "aclnnInplaceMuls", "aclnnInplaceMulsGetWorkspaceSize",
    "aclnnInplacePowTensorTensor", "aclnnInplacePowTensorTensorGetWorkspaceSize", "aclnnInplaceSin",
    "aclnnInplaceSinGetWorkspaceSize", "aclnnInplaceSub", "aclnnInplaceSubGetWorkspaceSize",
    "aclnnInplaceSubs", "aclnnInplaceSubsGetWorkspaceSize", "aclnnInplaceThreshold",
    "aclnnInplaceThresholdGetWorkspaceSize", "aclnnInplaceTriu", "aclnnInplaceTriuGetWorkspaceSize",
    "aclnnInplaceZero", "aclnnInplaceZeroGetWorkspaceSize", "aclnnLayerNorm",
    "aclnnLayerNormGetWorkspaceSize", "aclnnLeakyRelu", "aclnnLeakyReluGetWorkspaceSize",
    "aclnnLog", "aclnnLogGetWorkspaceSize", "aclnnLogSoftmax", "aclnnLogSoftmaxGetWorkspaceSize",
    "aclnnMatmul", "aclnnMatmulGetWorkspaceSize", "aclnnMaxPool", "aclnnMaxPoolGetWorkspaceSize",
    "aclnnMean", "aclnnMeanGetWorkspaceSize", "aclnnMm", "aclnnMmGetWorkspaceSize", "aclnnMul",
    "aclnnMulGetWorkspaceSize", "aclnnMuls", "aclnnMulsGetWorkspaceSize", "aclnnMv",
    "aclnnMvGetWorkspaceSize", "aclnnNeg", "aclnnNegGetWorkspaceSize", "aclnnNorm",
    "aclnnNormGetWorkspaceSize", "aclnnPermute", "aclnnPermuteGetWorkspaceSize",
    "aclnnPowScalarTensor", "aclnnPowScalarTensorGetWorkspaceSize", "aclnnReduceSum",
    "aclnnReduceSumGetWorkspaceSize", "aclnnReflectionPad1d",
    "aclnnReflectionPad1dGetWorkspaceSize", "aclnnRelu", "aclnnReluGetWorkspaceSize", "aclnnRepeat",
    "aclnnRepeatGetWorkspaceSize", "aclnnRepeatInterleaveIntWithDim",
    "aclnnRepeatInterleaveIntWithDimGetWorkspaceSize", "aclnnRmsNorm",
    "aclnnRmsNormGetWorkspaceSize", "aclnnRoll", "aclnnRollGetWorkspaceSize",
    "aclnnRotaryPositionEmbedding", "aclnnRotaryPositionEmbeddingGetWorkspaceSize", "aclnnSigmoid",
    "aclnnSigmoidGetWorkspaceSize", "aclnnSign", "aclnnSignGetWorkspaceSize", "aclnnSilu",
    "aclnnSiluGetWorkspaceSize", "aclnnSin", "aclnnSinGetWorkspaceSize", "aclnnSlice",
    "aclnnSliceGetWorkspaceSize", "aclnnSoftmax", "aclnnSoftmaxCrossEntropyWithLogits",
    "aclnnSoftmaxCrossEntropyWithLogitsGetWorkspaceSize", "aclnnSoftmaxGetWorkspaceSize",
    "aclnnSoftplus", "aclnnSoftplusGetWorkspaceSize", "aclnnSqrt", "aclnnSqrtGetWorkspaceSize",
    "aclnnSub", "aclnnSubGetWorkspaceSize", "aclnnSwiGlu", "aclnnSwiGluGetWorkspaceSize",
    "aclnnTanh", "aclnnTanhGetWorkspaceSize", "aclnnTransMatmulWeight",
    "aclnnTransMatmulWeightGetWorkspaceSize", "aclnnTriangularSolve",
    "aclnnTriangularSolveGetWorkspaceSize", "aclnnTril", "aclnnTrilGetWorkspaceSize", "aclnnTriu",
    "aclnnTriuGetWorkspaceSize", "aclnnUpsampleNearest2d", "aclnnUpsampleNearest2dGetWorkspaceSize",
    "aclnnUpsampleNearest3dBackward", "aclnnUpsampleNearest3dBackwardGetWorkspaceSize",
    "aclnnWeightQuantBatchMatmulV2", "aclnnWeightQuantBatchMatmulV2GetWorkspaceSize"]

aclnnAbs = _second_phase("aclnnAbs")
aclnnAdd = _second_phase("aclnnAdd")
aclnnAddRmsNorm = _second_phase("aclnnAddRmsNorm")
aclnnAddRmsNormQuant = _second_phase("aclnnAddRmsNormQuant")
aclnnArange = _second_phase("aclnnArange")
aclnnArgMax = _second_phase("aclnnArgMax")
aclnnArgsort = _second_phase("aclnnArgsort")
aclnnAvgPool2d = _second_phase("aclnnAvgPool2d")
aclnnBatchMatMul = _second_phase("aclnnBatchMatMul")
aclnnCast = _second_phase("aclnnCast")
aclnnCat = _second_phase("aclnnCat")
aclnnClamp = _second_phase("aclnnClamp")
aclnnClampMin = _second_phase("aclnnClampMin")
aclnnConstantPadNd = _second_phase("aclnnConstantPadNd")
aclnnConvolution = _second_phase("aclnnConvolution")
aclnnCos = _second_phase("aclnnCos")
aclnnCumsum = _second_phase("aclnnCumsum")
aclnnDiv = _second_phase("aclnnDiv")
aclnnElu = _second_phase("aclnnElu")
aclnnEqTensor = _second_phase("aclnnEqTensor")
aclnnExp = _second_phase("aclnnExp")
aclnnExpSegsumBackward = _second_phase("aclnnExpSegsumBackward")
aclnnFusedInferAttentionScoreV2 = _second_phase("aclnnFusedInferAttentionScoreV2")
aclnnGatherV2 = _second_phase("aclnnGatherV2")
aclnnGeGluV3 = _second_phase("aclnnGeGluV3")
aclnnGelu = _second_phase("aclnnGelu")
aclnnGeluV2 = _second_phase("aclnnGeluV2")
aclnnGer = _second_phase("aclnnGer")
aclnnGroupNorm = _second_phase("aclnnGroupNorm")
aclnnGtScalar = _second_phase("aclnnGtScalar")
aclnnHardsigmoid = _second_phase("aclnnHardsigmoid")
aclnnHardswish = _second_phase("aclnnHardswish")
aclnnIm2col = _second_phase("aclnnIm2col")
aclnnIndexSelect = _second_phase("aclnnIndexSelect")
aclnnInplaceAdd = _second_phase("aclnnInplaceAdd")
aclnnInplaceAdds = _second_phase("aclnnInplaceAdds")
aclnnInplaceClampMax = _second_phase("aclnnInplaceClampMax")
aclnnInplaceCopy = _second_phase("aclnnInplaceCopy")
aclnnInplaceCos = _second_phase("aclnnInplaceCos")
aclnnInplaceDiv = _second_phase("aclnnInplaceDiv")
aclnnInplaceDivs = _second_phase("aclnnInplaceDivs")
aclnnInplaceEqTensor = _second_phase("aclnnInplaceEqTensor")
aclnnInplaceExp = _second_phase("aclnnInplaceExp")
aclnnInplaceFillScalar = _second_phase("aclnnInplaceFillScalar")
aclnnInplaceIndexCopy = _second_phase("aclnnInplaceIndexCopy")
aclnnInplaceIndexFillTensor = _second_phase("aclnnInplaceIndexFillTensor")
aclnnInplaceMul = _second_phase("aclnnInplaceMul")
aclnnInplaceMuls = _second_phase("aclnnInplaceMuls")
aclnnInplacePowTensorTensor = _second_phase("aclnnInplacePowTensorTensor")
aclnnInplaceSin = _second_phase("aclnnInplaceSin")
aclnnInplaceSub = _second_phase("aclnnInplaceSub")
aclnnInplaceSubs = _second_phase("aclnnInplaceSubs")
aclnnInplaceThreshold = _second_phase("aclnnInplaceThreshold")
aclnnInplaceTriu = _second_phase("aclnnInplaceTriu")
aclnnInplaceZero = _second_phase("aclnnInplaceZero")
aclnnLayerNorm = _second_phase("aclnnLayerNorm")
aclnnLeakyRelu = _second_phase("aclnnLeakyRelu")
aclnnLog = _second_phase("aclnnLog")
aclnnLogSoftmax = _second_phase("aclnnLogSoftmax")
aclnnMatmul = _second_phase("aclnnMatmul")
aclnnMaxPool = _second_phase("aclnnMaxPool")
aclnnMean = _second_phase("aclnnMean")
aclnnMm = _second_phase("aclnnMm")
aclnnMul = _second_phase("aclnnMul")
aclnnMuls = _second_phase("aclnnMuls")
aclnnMv = _second_phase("aclnnMv")
aclnnNeg = _second_phase("aclnnNeg")
aclnnNorm = _second_phase("aclnnNorm")
aclnnPermute = _second_phase("aclnnPermute")
aclnnPowScalarTensor = _second_phase("aclnnPowScalarTensor")
aclnnReduceSum = _second_phase("aclnnReduceSum")
aclnnReflectionPad1d = _second_phase("aclnnReflectionPad1d")
aclnnRelu = _second_phase("aclnnRelu")
aclnnRepeat = _second_phase("aclnnRepeat")
aclnnRepeatInterleaveIntWithDim = _second_phase("aclnnRepeatInterleaveIntWithDim")
aclnnRmsNorm = _second_phase("aclnnRmsNorm")
aclnnRoll = _second_phase("aclnnRoll")
aclnnRotaryPositionEmbedding = _second_phase("aclnnRotaryPositionEmbedding")
aclnnSigmoid = _second_phase("aclnnSigmoid")
aclnnSign = _second_phase("aclnnSign")
aclnnSilu = _second_phase("aclnnSilu")
aclnnSin = _second_phase("aclnnSin")
aclnnSlice = _second_phase("aclnnSlice")
aclnnSoftmax = _second_phase("aclnnSoftmax")
aclnnSoftmaxCrossEntropyWithLogits = _second_phase("aclnnSoftmaxCrossEntropyWithLogits")
aclnnSoftplus = _second_phase("aclnnSoftplus")
aclnnSqrt = _second_phase("aclnnSqrt")
aclnnSub = _second_phase("aclnnSub")
aclnnSwiGlu = _second_phase("aclnnSwiGlu")
aclnnTanh = _second_phase("aclnnTanh")
aclnnTransMatmulWeight = _second_phase("aclnnTransMatmulWeight")
aclnnTriangularSolve = _second_phase("aclnnTriangularSolve")
aclnnTril = _second_phase("aclnnTril")
aclnnTriu = _second_phase("aclnnTriu")
aclnnUpsampleNearest2d = _second_phase("aclnnUpsampleNearest2d")
aclnnUpsampleNearest3dBackward = _second_phase("aclnnUpsampleNearest3dBackward")
aclnnWeightQuantBatchMatmulV2 = _second_phase("aclnnWeightQuantBatchMatmulV2")


@reports(0, None)
def aclnnAbsGetWorkspaceSize(self: Any, out: Any) -> FirstPhase:
    return first_phase("unary", "aclnnAbs", locals())


@reports(0, None)
def aclnnAddGetWorkspaceSize(self: Any, other: Any, alpha: Any, out: Any) -> FirstPhase:
    return first_phase("elementwise", "aclnnAdd", locals())


@reports(0, None)
def aclnnAddRmsNormGetWorkspaceSize(
    x1: Any, x2: Any, gamma: Any, eps: Any, y: Any, rstd: Any, x: Any) -> FirstPhase:
    return first_phase("rms_norm", "aclnnAddRmsNorm", locals())


@reports(0, None)
def aclnnAddRmsNormQuantGetWorkspaceSize(
    x1: Any, x2: Any, gamma: Any, scales1: Any, scales2Optional: Any, zeroPoints1Optional: Any,
    zeroPoints2Optional: Any, axis: Any, epsilon: Any, divMode: Any, y1Out: Any, y2Out: Any,
    xOut: Any) -> FirstPhase:
    return first_phase("pages", "aclnnAddRmsNormQuant", locals())


@reports(0, None)
def aclnnArangeGetWorkspaceSize(start: Any, end: Any, step: Any, out: Any) -> FirstPhase:
    return first_phase("conversions", "aclnnArange", locals())


@reports(0, None)
def aclnnArgMaxGetWorkspaceSize(self: Any, dim: Any, keepDim: Any, out: Any) -> FirstPhase:
    return first_phase("reductions", "aclnnArgMax", locals())


@reports(0, None)
def aclnnArgsortGetWorkspaceSize(self: Any, dim: Any, descending: Any, out: Any) -> FirstPhase:
    return first_phase("reductions", "aclnnArgsort", locals())


@reports(0, None)
def aclnnAvgPool2dGetWorkspaceSize(
    self: Any, kernel: Any, stride: Any, padding: Any, ceilMode: Any, countIncludePad: Any,
    divisorOverride: Any, cubeMathType: Any, out: Any) -> FirstPhase:
    return first_phase("pooling", "aclnnAvgPool2d", locals())


@reports(0, None)
def aclnnBatchMatMulGetWorkspaceSize(
    self: Any, mat2: Any, out: Any, cubeMathType: Any) -> FirstPhase:
    return first_phase("products", "aclnnBatchMatMul", locals())


@reports(0, None)
def aclnnCastGetWorkspaceSize(self: Any, dtype: Any, out: Any) -> FirstPhase:
    return first_phase("conversions", "aclnnCast", locals())


@reports(0, None)
def aclnnCatGetWorkspaceSize(tensors: Any, dim: Any, out: Any) -> FirstPhase:
    return first_phase("copies", "aclnnCat", locals())


@reports(0, None)
def aclnnClampGetWorkspaceSize(
    self: Any, minOptional: Any, maxOptional: Any, out: Any) -> FirstPhase:
    return first_phase("comparisons", "aclnnClamp", locals())


@reports(0, None)
def aclnnClampMinGetWorkspaceSize(self: Any, min: Any, out: Any) -> FirstPhase:
    return first_phase("comparisons", "aclnnClampMin", locals())


@reports(0, None)
def aclnnConstantPadNdGetWorkspaceSize(self: Any, pad: Any, value: Any, out: Any) -> FirstPhase:
    return first_phase("padding", "aclnnConstantPadNd", locals())


@reports(0, None)
def aclnnConvolutionGetWorkspaceSize(
    input: Any, weight: Any, biasOptional: Any, stride: Any, padding: Any, dilation: Any,
    transposed: Any, outputPadding: Any, groups: Any, out: Any, cubeMathType: Any) -> FirstPhase:
    return first_phase("convolution", "aclnnConvolution", locals())


@reports(0, None)
def aclnnCosGetWorkspaceSize(self: Any, out: Any) -> FirstPhase:
    return first_phase("unary", "aclnnCos", locals())


@reports(0, None)
def aclnnCumsumGetWorkspaceSize(self: Any, dim: Any, dtype: Any, out: Any) -> FirstPhase:
    return first_phase("reductions", "aclnnCumsum", locals())


@reports(0, None)
def aclnnDivGetWorkspaceSize(self: Any, other: Any, out: Any) -> FirstPhase:
    return first_phase("elementwise", "aclnnDiv", locals())


@reports(0, None)
def aclnnEluGetWorkspaceSize(
    self: Any, alpha: Any, scale: Any, inputScale: Any, out: Any) -> FirstPhase:
    return first_phase("activations", "aclnnElu", locals())


@reports(0, None)
def aclnnEqTensorGetWorkspaceSize(self: Any, other: Any, out: Any) -> FirstPhase:
    return first_phase("comparisons", "aclnnEqTensor", locals())


@reports(0, None)
def aclnnExpGetWorkspaceSize(self: Any, out: Any) -> FirstPhase:
    return first_phase("unary", "aclnnExp", locals())


@reports(0, None)
def aclnnExpSegsumBackwardGetWorkspaceSize(
    gradOutput: Any, gradSelf: Any, gradInput: Any) -> FirstPhase:
    return first_phase("pages", "aclnnExpSegsumBackward", locals())


@reports(0, None)
def aclnnFusedInferAttentionScoreV2GetWorkspaceSize(
    query: Any, key: Any, value: Any, pseShiftOptional: Any, attenMaskOptional: Any,
    actualSeqLengthsOptional: Any, actualSeqLengthsKvOptional: Any, deqScale1Optional: Any,
    quantScale1Optional: Any, deqScale2Optional: Any, quantScale2Optional: Any,
    quantOffset2Optional: Any, antiquantScaleOptional: Any, antiquantOffsetOptional: Any,
    blockTableOptional: Any, queryPaddingSizeOptional: Any, kvPaddingSizeOptional: Any,
    keyAntiquantScaleOptional: Any, keyAntiquantOffsetOptional: Any,
    valueAntiquantScaleOptional: Any, valueAntiquantOffsetOptional: Any,
    keySharedPrefixOptional: Any, valueSharedPrefixOptional: Any,
    actualSharedPrefixLenOptional: Any, numHeads: Any, scaleValue: Any, preTokens: Any,
    nextTokens: Any, inputLayout: Any, numKeyValueHeads: Any, sparseMode: Any, innerPrecise: Any,
    blockSize: Any, antiquantMode: Any, softmaxLseFlag: Any, keyAntiquantMode: Any,
    valueAntiquantMode: Any, attentionOut: Any, softmaxLseOptional: Any) -> FirstPhase:
    return first_phase("attention", "aclnnFusedInferAttentionScoreV2", locals())


@reports(0, None)
def aclnnGatherV2GetWorkspaceSize(self: Any, dim: Any, index: Any, out: Any) -> FirstPhase:
    return first_phase("indexing", "aclnnGatherV2", locals())


@reports(0, None)
def aclnnGeGluV3GetWorkspaceSize(
    self: Any, dim: Any, approximate: Any, activateLeft: Any, out: Any, gelu: Any) -> FirstPhase:
    return first_phase("activations", "aclnnGeGluV3", locals())


@reports(0, None)
def aclnnGeluGetWorkspaceSize(self: Any, out: Any) -> FirstPhase:
    return first_phase("activations", "aclnnGelu", locals())


@reports(0, None)
def aclnnGeluV2GetWorkspaceSize(self: Any, approximate: Any, out: Any) -> FirstPhase:
    return first_phase("activations", "aclnnGeluV2", locals())


@reports(0, None)
def aclnnGerGetWorkspaceSize(self: Any, vec2: Any, out: Any) -> FirstPhase:
    return first_phase("linear_algebra", "aclnnGer", locals())


@reports(0, None)
def aclnnGroupNormGetWorkspaceSize(
    self: Any, gammaOptional: Any, betaOptional: Any, batchSize: Any, channels: Any, area: Any,
    groups: Any, eps: Any, out: Any, mean: Any, rstd: Any) -> FirstPhase:
    return first_phase("norms", "aclnnGroupNorm", locals())


@reports(0, None)
def aclnnGtScalarGetWorkspaceSize(self: Any, other: Any, out: Any) -> FirstPhase:
    return first_phase("comparisons", "aclnnGtScalar", locals())


@reports(0, None)
def aclnnHardsigmoidGetWorkspaceSize(self: Any, out: Any) -> FirstPhase:
    return first_phase("activations", "aclnnHardsigmoid", locals())


@reports(0, None)
def aclnnHardswishGetWorkspaceSize(self: Any, out: Any) -> FirstPhase:
    return first_phase("activations", "aclnnHardswish", locals())


@reports(0, None)
def aclnnIm2colGetWorkspaceSize(
    self: Any, kernel: Any, dilation: Any, padding: Any, stride: Any, out: Any) -> FirstPhase:
    return first_phase("convolution", "aclnnIm2col", locals())


@reports(0, None)
def aclnnIndexSelectGetWorkspaceSize(self: Any, dim: Any, index: Any, out: Any) -> FirstPhase:
    return first_phase("indexing", "aclnnIndexSelect", locals())


@reports(0, None)
def aclnnInplaceAddGetWorkspaceSize(selfRef: Any, other: Any, alpha: Any) -> FirstPhase:
    return first_phase("elementwise", "aclnnInplaceAdd", locals())


@reports(0, None)
def aclnnInplaceAddsGetWorkspaceSize(selfRef: Any, other: Any, alpha: Any) -> FirstPhase:
    return first_phase("elementwise", "aclnnInplaceAdds", locals())


@reports(0, None)
def aclnnInplaceClampMaxGetWorkspaceSize(selfRef: Any, max: Any) -> FirstPhase:
    return first_phase("comparisons", "aclnnInplaceClampMax", locals())


@reports(0, None)
def aclnnInplaceCopyGetWorkspaceSize(selfRef: Any, src: Any) -> FirstPhase:
    return first_phase("conversions", "aclnnInplaceCopy", locals())


@reports(0, None)
def aclnnInplaceCosGetWorkspaceSize(selfRef: Any) -> FirstPhase:
    return first_phase("unary", "aclnnInplaceCos", locals())


@reports(0, None)
def aclnnInplaceDivGetWorkspaceSize(selfRef: Any, other: Any) -> FirstPhase:
    return first_phase("elementwise", "aclnnInplaceDiv", locals())


@reports(0, None)
def aclnnInplaceDivsGetWorkspaceSize(selfRef: Any, other: Any) -> FirstPhase:
    return first_phase("elementwise", "aclnnInplaceDivs", locals())


@reports(0, None)
def aclnnInplaceEqTensorGetWorkspaceSize(selfRef: Any, other: Any) -> FirstPhase:
    return first_phase("comparisons", "aclnnInplaceEqTensor", locals())


@reports(0, None)
def aclnnInplaceExpGetWorkspaceSize(selfRef: Any) -> FirstPhase:
    return first_phase("unary", "aclnnInplaceExp", locals())


@reports(0, None)
def aclnnInplaceFillScalarGetWorkspaceSize(selfRef: Any, value: Any) -> FirstPhase:
    return first_phase("conversions", "aclnnInplaceFillScalar", locals())


@reports(0, None)
def aclnnInplaceIndexCopyGetWorkspaceSize(
    selfRef: Any, dim: Any, index: Any, source: Any) -> FirstPhase:
    return first_phase("indexing", "aclnnInplaceIndexCopy", locals())


@reports(0, None)
def aclnnInplaceIndexFillTensorGetWorkspaceSize(
    selfRef: Any, dim: Any, index: Any, value: Any) -> FirstPhase:
    return first_phase("indexing", "aclnnInplaceIndexFillTensor", locals())


@reports(0, None)
def aclnnInplaceMulGetWorkspaceSize(selfRef: Any, other: Any) -> FirstPhase:
    return first_phase("elementwise", "aclnnInplaceMul", locals())


@reports(0, None)
def aclnnInplaceMulsGetWorkspaceSize(selfRef: Any, other: Any) -> FirstPhase:
    return first_phase("elementwise", "aclnnInplaceMuls", locals())


@reports(0, None)
def aclnnInplacePowTensorTensorGetWorkspaceSize(selfRef: Any, exponent: Any) -> FirstPhase:
    return first_phase("elementwise", "aclnnInplacePowTensorTensor", locals())


@reports(0, None)
def aclnnInplaceSinGetWorkspaceSize(selfRef: Any) -> FirstPhase:
    return first_phase("unary", "aclnnInplaceSin", locals())


@reports(0, None)
def aclnnInplaceSubGetWorkspaceSize(selfRef: Any, other: Any, alpha: Any) -> FirstPhase:
    return first_phase("elementwise", "aclnnInplaceSub", locals())


@reports(0, None)
def aclnnInplaceSubsGetWorkspaceSize(selfRef: Any, other: Any, alpha: Any) -> FirstPhase:
    return first_phase("elementwise", "aclnnInplaceSubs", locals())


@reports(0, None)
def aclnnInplaceThresholdGetWorkspaceSize(selfRef: Any, threshold: Any, value: Any) -> FirstPhase:
    return first_phase("activations", "aclnnInplaceThreshold", locals())


@reports(0, None)
def aclnnInplaceTriuGetWorkspaceSize(selfRef: Any, diagonal: Any) -> FirstPhase:
    return first_phase("copies", "aclnnInplaceTriu", locals())


@reports(0, None)
def aclnnInplaceZeroGetWorkspaceSize(selfRef: Any) -> FirstPhase:
    return first_phase("conversions", "aclnnInplaceZero", locals())


@reports(0, None)
def aclnnLayerNormGetWorkspaceSize(
    self: Any, normalizedShape: Any, weightOptional: Any, biasOptional: Any, eps: Any, out: Any,
    meanOptional: Any, rstdOptional: Any) -> FirstPhase:
    return first_phase("norms", "aclnnLayerNorm", locals())


@reports(0, None)
def aclnnLeakyReluGetWorkspaceSize(self: Any, slope: Any, out: Any) -> FirstPhase:
    return first_phase("activations", "aclnnLeakyRelu", locals())


@reports(0, None)
def aclnnLogGetWorkspaceSize(self: Any, out: Any) -> FirstPhase:
    return first_phase("unary", "aclnnLog", locals())


@reports(0, None)
def aclnnLogSoftmaxGetWorkspaceSize(self: Any, dim: Any, out: Any) -> FirstPhase:
    return first_phase("softmax", "aclnnLogSoftmax", locals())


@reports(0, None)
def aclnnMatmulGetWorkspaceSize(self: Any, mat2: Any, out: Any, cubeMathType: Any) -> FirstPhase:
    return first_phase("products", "aclnnMatmul", locals())


@reports(0, None)
def aclnnMaxPoolGetWorkspaceSize(
    self: Any, kernel: Any, stride: Any, autoPad: Any, pads: Any, dilation: Any, ceilMode: Any,
    out: Any) -> FirstPhase:
    return first_phase("pooling", "aclnnMaxPool", locals())


@reports(0, None)
def aclnnMeanGetWorkspaceSize(
    self: Any, dims: Any, keepDim: Any, dtype: Any, out: Any) -> FirstPhase:
    return first_phase("reductions", "aclnnMean", locals())


@reports(0, None)
def aclnnMmGetWorkspaceSize(self: Any, mat2: Any, out: Any, cubeMathType: Any) -> FirstPhase:
    return first_phase("products", "aclnnMm", locals())


@reports(0, None)
def aclnnMulGetWorkspaceSize(self: Any, other: Any, out: Any) -> FirstPhase:
    return first_phase("elementwise", "aclnnMul", locals())


@reports(0, None)
def aclnnMulsGetWorkspaceSize(self: Any, other: Any, out: Any) -> FirstPhase:
    return first_phase("elementwise", "aclnnMuls", locals())


@reports(0, None)
def aclnnMvGetWorkspaceSize(self: Any, vec: Any, out: Any, cubeMathType: Any) -> FirstPhase:
    return first_phase("products", "aclnnMv", locals())


@reports(0, None)
def aclnnNegGetWorkspaceSize(self: Any, out: Any) -> FirstPhase:
    return first_phase("unary", "aclnnNeg", locals())


@reports(0, None)
def aclnnNormGetWorkspaceSize(self: Any, p: Any, dims: Any, keepDim: Any, out: Any) -> FirstPhase:
    return first_phase("reductions", "aclnnNorm", locals())


@reports(0, None)
def aclnnPermuteGetWorkspaceSize(self: Any, dims: Any, out: Any) -> FirstPhase:
    return first_phase("copies", "aclnnPermute", locals())


@reports(0, None)
def aclnnPowScalarTensorGetWorkspaceSize(self: Any, exponent: Any, out: Any) -> FirstPhase:
    return first_phase("elementwise", "aclnnPowScalarTensor", locals())


@reports(0, None)
def aclnnReduceSumGetWorkspaceSize(
    self: Any, dims: Any, keepDim: Any, dtype: Any, out: Any) -> FirstPhase:
    return first_phase("reductions", "aclnnReduceSum", locals())


@reports(0, None)
def aclnnReflectionPad1dGetWorkspaceSize(self: Any, padding: Any, out: Any) -> FirstPhase:
    return first_phase("padding", "aclnnReflectionPad1d", locals())


@reports(0, None)
def aclnnReluGetWorkspaceSize(self: Any, out: Any) -> FirstPhase:
    return first_phase("activations", "aclnnRelu", locals())


@reports(0, None)
def aclnnRepeatGetWorkspaceSize(self: Any, repeats: Any, out: Any) -> FirstPhase:
    return first_phase("copies", "aclnnRepeat", locals())


@reports(0, None)
def aclnnRepeatInterleaveIntWithDimGetWorkspaceSize(
    self: Any, repeats: Any, dim: Any, outputSize: Any, out: Any) -> FirstPhase:
    return first_phase("copies", "aclnnRepeatInterleaveIntWithDim", locals())


@reports(0, None)
def aclnnRmsNormGetWorkspaceSize(x: Any, gamma: Any, eps: Any, y: Any, rstd: Any) -> FirstPhase:
    return first_phase("rms_norm", "aclnnRmsNorm", locals())


@reports(0, None)
def aclnnRollGetWorkspaceSize(self: Any, shifts: Any, dims: Any, out: Any) -> FirstPhase:
    return first_phase("copies", "aclnnRoll", locals())


@reports(0, None)
def aclnnRotaryPositionEmbeddingGetWorkspaceSize(
    x: Any, cos: Any, sin: Any, mode: Any, out: Any) -> FirstPhase:
    return first_phase("rotary", "aclnnRotaryPositionEmbedding", locals())


@reports(0, None)
def aclnnSigmoidGetWorkspaceSize(self: Any, out: Any) -> FirstPhase:
    return first_phase("activations", "aclnnSigmoid", locals())


@reports(0, None)
def aclnnSignGetWorkspaceSize(self: Any, out: Any) -> FirstPhase:
    return first_phase("unary", "aclnnSign", locals())


@reports(0, None)
def aclnnSiluGetWorkspaceSize(self: Any, out: Any) -> FirstPhase:
    return first_phase("activations", "aclnnSilu", locals())


@reports(0, None)
def aclnnSinGetWorkspaceSize(self: Any, out: Any) -> FirstPhase:
    return first_phase("unary", "aclnnSin", locals())


@reports(0, None)
def aclnnSliceGetWorkspaceSize(
    self: Any, dim: Any, start: Any, end: Any, step: Any, out: Any) -> FirstPhase:
    return first_phase("copies", "aclnnSlice", locals())


@reports(0, None)
def aclnnSoftmaxGetWorkspaceSize(self: Any, dim: Any, out: Any) -> FirstPhase:
    return first_phase("softmax", "aclnnSoftmax", locals())


@reports(0, None)
def aclnnSoftmaxCrossEntropyWithLogitsGetWorkspaceSize(
    logits: Any, labels: Any, loss: Any, backprop: Any) -> FirstPhase:
    return first_phase("softmax", "aclnnSoftmaxCrossEntropyWithLogits", locals())


@reports(0, None)
def aclnnSoftplusGetWorkspaceSize(self: Any, beta: Any, threshold: Any, out: Any) -> FirstPhase:
    return first_phase("activations", "aclnnSoftplus", locals())


@reports(0, None)
def aclnnSqrtGetWorkspaceSize(self: Any, out: Any) -> FirstPhase:
    return first_phase("unary", "aclnnSqrt", locals())


@reports(0, None)
def aclnnSubGetWorkspaceSize(self: Any, other: Any, alpha: Any, out: Any) -> FirstPhase:
    return first_phase("elementwise", "aclnnSub", locals())


@reports(0, None)
def aclnnSwiGluGetWorkspaceSize(x: Any, dim: Any, out: Any) -> FirstPhase:
    return first_phase("activations", "aclnnSwiGlu", locals())


@reports(0, None)
def aclnnTanhGetWorkspaceSize(self: Any, out: Any) -> FirstPhase:
    return first_phase("unary", "aclnnTanh", locals())


@reports(0, None)
def aclnnTransMatmulWeightGetWorkspaceSize(weightRef: Any) -> FirstPhase:
    return first_phase("products", "aclnnTransMatmulWeight", locals())


@reports(0, None)
def aclnnTriangularSolveGetWorkspaceSize(
    b: Any, a: Any, upper: Any, transpose: Any, unitriangular: Any, x: Any,
    aCopy: Any) -> FirstPhase:
    return first_phase("linear_algebra", "aclnnTriangularSolve", locals())


@reports(0, None)
def aclnnTrilGetWorkspaceSize(self: Any, diagonal: Any, out: Any) -> FirstPhase:
    return first_phase("copies", "aclnnTril", locals())


@reports(0, None)
def aclnnTriuGetWorkspaceSize(self: Any, diagonal: Any, out: Any) -> FirstPhase:
    return first_phase("copies", "aclnnTriu", locals())


@reports(0, None)
def aclnnUpsampleNearest2dGetWorkspaceSize(self: Any, outputSize: Any, out: Any) -> FirstPhase:
    return first_phase("pooling", "aclnnUpsampleNearest2d", locals())


@reports(0, None)
def aclnnUpsampleNearest3dBackwardGetWorkspaceSize(
    gradOut: Any, outputSize: Any, inputSize: Any, scalesD: Any, scalesH: Any, scalesW: Any,
    gradInput: Any) -> FirstPhase:
    return first_phase("pages", "aclnnUpsampleNearest3dBackward", locals())


@reports(0, None)
def aclnnWeightQuantBatchMatmulV2GetWorkspaceSize(
    x: Any, weight: Any, antiquantScale: Any, antiquantOffsetOptional: Any, quantScaleOptional: Any,
    quantOffsetOptional: Any, biasOptional: Any, antiquantGroupSize: Any, y: Any) -> FirstPhase:
    return first_phase("products", "aclnnWeightQuantBatchMatmulV2", locals())
