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
    "aclnnCat",
    "aclnnCatGetWorkspaceSize",
    "aclnnExpSegsumBackward",
    "aclnnExpSegsumBackwardGetWorkspaceSize",
    "aclnnMul",
    "aclnnMulGetWorkspaceSize",
    "aclnnRmsNorm",
    "aclnnRmsNormGetWorkspaceSize",
    "aclnnSwiGlu",
    "aclnnSwiGluGetWorkspaceSize",
    "aclnnUpsampleNearest3dBackward",
    "aclnnUpsampleNearest3dBackwardGetWorkspaceSize",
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
def aclnnMulGetWorkspaceSize(self: Any, other: Any, out: Any) -> FirstPhase:
    return first_phase("elementwise", "aclnnMul", locals())


@reports()
def aclnnMul(workspace: Any, workspaceSize: int, executor: Any, stream: Any = None) -> int:
    return second_phase("aclnnMul", workspace, workspaceSize, executor, stream)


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
def aclnnUpsampleNearest3dBackwardGetWorkspaceSize(
    gradOut: Any, outputSize: Any, inputSize: Any, scalesD: Any, scalesH: Any, scalesW: Any,
    gradInput: Any) -> FirstPhase:
    return first_phase("pages", "aclnnUpsampleNearest3dBackward", locals())


@reports()
def aclnnUpsampleNearest3dBackward(
    workspace: Any, workspaceSize: int, executor: Any, stream: Any = None) -> int:
    return second_phase(
        "aclnnUpsampleNearest3dBackward", workspace, workspaceSize, executor, stream)
