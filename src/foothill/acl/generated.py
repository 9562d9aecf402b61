"""The two phases of each aclnn operator.

`make generate` writes this file. Edit the declarations in src/foothill/acl/operators.
"""

from typing import Any

from foothill.acl.declaration import FirstPhase, first_phase
from foothill.acl.executors import second_phase
from foothill.acl.status import reports

# fmt: off
__all__ = [
    "aclnnAdd",
    "aclnnAddGetWorkspaceSize",
    "aclnnAddRmsNormQuant",
    "aclnnAddRmsNormQuantGetWorkspaceSize",
    "aclnnBatchMatMul",
    "aclnnBatchMatMulGetWorkspaceSize",
    "aclnnCat",
    "aclnnCatGetWorkspaceSize",
    "aclnnExpSegsumBackward",
    "aclnnExpSegsumBackwardGetWorkspaceSize",
    "aclnnFusedInferAttentionScoreV2",
    "aclnnFusedInferAttentionScoreV2GetWorkspaceSize",
    "aclnnMatmul",
    "aclnnMatmulGetWorkspaceSize",
    "aclnnMm",
    "aclnnMmGetWorkspaceSize",
    "aclnnMul",
    "aclnnMulGetWorkspaceSize",
    "aclnnMv",
    "aclnnMvGetWorkspaceSize",
    "aclnnRmsNorm",
    "aclnnRmsNormGetWorkspaceSize",
    "aclnnSwiGlu",
    "aclnnSwiGluGetWorkspaceSize",
    "aclnnTransMatmulWeight",
    "aclnnTransMatmulWeightGetWorkspaceSize",
    "aclnnUpsampleNearest3dBackward",
    "aclnnUpsampleNearest3dBackwardGetWorkspaceSize",
    "aclnnWeightQuantBatchMatmulV2",
    "aclnnWeightQuantBatchMatmulV2GetWorkspaceSize",
]


@reports(0, None)
def aclnnAddGetWorkspaceSize(self: Any, other: Any, alpha: Any, out: Any) -> FirstPhase:
    return first_phase("elementwise", "aclnnAdd", locals())


@reports()
def aclnnAdd(workspace: Any, workspaceSize: int, executor: Any, stream: Any = None) -> int:
    return second_phase("aclnnAdd", workspace, workspaceSize, executor, stream)


@reports(0, None)
def aclnnAddRmsNormQuantGetWorkspaceSize(
    x1: Any, x2: Any, gamma: Any, scales1: Any, scales2Optional: Any, zeroPoints1Optional: Any,
    zeroPoints2Optional: Any, axis: Any, epsilon: Any, divMode: Any, y1Out: Any, y2Out: Any,
    xOut: Any) -> FirstPhase:
    return first_phase("pages", "aclnnAddRmsNormQuant", locals())


@reports()
def aclnnAddRmsNormQuant(
    workspace: Any, workspaceSize: int, executor: Any, stream: Any = None) -> int:
    return second_phase("aclnnAddRmsNormQuant", workspace, workspaceSize, executor, stream)


@reports(0, None)
def aclnnBatchMatMulGetWorkspaceSize(
    self: Any, mat2: Any, out: Any, cubeMathType: Any) -> FirstPhase:
    return first_phase("products", "aclnnBatchMatMul", locals())


@reports()
def aclnnBatchMatMul(workspace: Any, workspaceSize: int, executor: Any, stream: Any = None) -> int:
    return second_phase("aclnnBatchMatMul", workspace, workspaceSize, executor, stream)


@reports(0, None)
def aclnnCatGetWorkspaceSize(tensors: Any, dim: Any, out: Any) -> FirstPhase:
    return first_phase("copies", "aclnnCat", locals())


@reports()
def aclnnCat(workspace: Any, workspaceSize: int, executor: Any, stream: Any = None) -> int:
    return second_phase("aclnnCat", workspace, workspaceSize, executor, stream)


@reports(0, None)
def aclnnExpSegsumBackwardGetWorkspaceSize(
    gradOutput: Any, gradSelf: Any, gradInput: Any) -> FirstPhase:
    return first_phase("pages", "aclnnExpSegsumBackward", locals())


@reports()
def aclnnExpSegsumBackward(
    workspace: Any, workspaceSize: int, executor: Any, stream: Any = None) -> int:
    return second_phase("aclnnExpSegsumBackward", workspace, workspaceSize, executor, stream)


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


@reports()
def aclnnFusedInferAttentionScoreV2(
    workspace: Any, workspaceSize: int, executor: Any, stream: Any = None) -> int:
    return second_phase(
        "aclnnFusedInferAttentionScoreV2", workspace, workspaceSize, executor, stream)


@reports(0, None)
def aclnnMatmulGetWorkspaceSize(self: Any, mat2: Any, out: Any, cubeMathType: Any) -> FirstPhase:
    return first_phase("products", "aclnnMatmul", locals())


@reports()
def aclnnMatmul(workspace: Any, workspaceSize: int, executor: Any, stream: Any = None) -> int:
    return second_phase("aclnnMatmul", workspace, workspaceSize, executor, stream)


@reports(0, None)
def aclnnMmGetWorkspaceSize(self: Any, mat2: Any, out: Any, cubeMathType: Any) -> FirstPhase:
    return first_phase("products", "aclnnMm", locals())


@reports()
def aclnnMm(workspace: Any, workspaceSize: int, executor: Any, stream: Any = None) -> int:
    return second_phase("aclnnMm", workspace, workspaceSize, executor, stream)


@reports(0, None)
def aclnnMulGetWorkspaceSize(self: Any, other: Any, out: Any) -> FirstPhase:
    return first_phase("elementwise", "aclnnMul", locals())


@reports()
def aclnnMul(workspace: Any, workspaceSize: int, executor: Any, stream: Any = None) -> int:
    return second_phase("aclnnMul", workspace, workspaceSize, executor, stream)


@reports(0, None)
def aclnnMvGetWorkspaceSize(self: Any, vec: Any, out: Any, cubeMathType: Any) -> FirstPhase:
    return first_phase("products", "aclnnMv", locals())


@reports()
def aclnnMv(workspace: Any, workspaceSize: int, executor: Any, stream: Any = None) -> int:
    return second_phase("aclnnMv", workspace, workspaceSize, executor, stream)


@reports(0, None)
def aclnnRmsNormGetWorkspaceSize(x: Any, gamma: Any, eps: Any, y: Any, rstd: Any) -> FirstPhase:
    return first_phase("rms_norm", "aclnnRmsNorm", locals())


@reports()
def aclnnRmsNorm(workspace: Any, workspaceSize: int, executor: Any, stream: Any = None) -> int:
    return second_phase("aclnnRmsNorm", workspace, workspaceSize, executor, stream)


@reports(0, None)
def aclnnSwiGluGetWorkspaceSize(x: Any, dim: Any, out: Any) -> FirstPhase:
    return first_phase("activations", "aclnnSwiGlu", locals())


@reports()
def aclnnSwiGlu(workspace: Any, workspaceSize: int, executor: Any, stream: Any = None) -> int:
    return second_phase("aclnnSwiGlu", workspace, workspaceSize, executor, stream)


@reports(0, None)
def aclnnTransMatmulWeightGetWorkspaceSize(weightRef: Any) -> FirstPhase:
    return first_phase("products", "aclnnTransMatmulWeight", locals())


@reports()
def aclnnTransMatmulWeight(
    workspace: Any, workspaceSize: int, executor: Any, stream: Any = None) -> int:
    return second_phase("aclnnTransMatmulWeight", workspace, workspaceSize, executor, stream)


@reports(0, None)
def aclnnUpsampleNearest3dBackwardGetWorkspaceSize(
    gradOut: Any, outputSize: Any, inputSize: Any, scalesD: Any, scalesH: Any, scalesW: Any,
    gradInput: Any) -> FirstPhase:
    return first_phase("pages", "aclnnUpsampleNearest3dBackward", locals())


@reports()
def aclnnUpsampleNearest3dBackward(
    workspace: Any, workspaceSize: int, executor: Any, stream: Any = None) -> int:
    return second_phase(
        "aclnnUpsampleNearest3dBackward", workspace, workspaceSize, executor, stream)


@reports(0, None)
def aclnnWeightQuantBatchMatmulV2GetWorkspaceSize(
    x: Any, weight: Any, antiquantScale: Any, antiquantOffsetOptional: Any, quantScaleOptional: Any,
    quantOffsetOptional: Any, biasOptional: Any, antiquantGroupSize: Any, y: Any) -> FirstPhase:
    return first_phase("products", "aclnnWeightQuantBatchMatmulV2", locals())


@reports()
def aclnnWeightQuantBatchMatmulV2(
    workspace: Any, workspaceSize: int, executor: Any, stream: Any = None) -> int:
    return second_phase("aclnnWeightQuantBatchMatmulV2", workspace, workspaceSize, executor, stream)
