"""The pages' two-phase calls. A first phase returns (workspace size, executor, status)."""

from collections.abc import Mapping
from typing import Any

from foothill.acl.arguments import Operand, int_array
from foothill.acl.executors import Executor, second_phase
from foothill.acl.first_phase import FirstPhase, first_phase, require_all
from foothill.acl.status import reports
from foothill.core import attributes
from foothill.core.errors import AclError
from foothill.core.tensor import View
from foothill.ops.add_rms_norm_quant import AddRmsNormQuant
from foothill.ops.exp_segsum import ExpSegsumBackward
from foothill.ops.upsample_nearest3d import LAYOUTS, UpsampleNearest3dBackward, check_volume

__all__ = [
    "aclnnAddRmsNormQuant",
    "aclnnAddRmsNormQuantGetWorkspaceSize",
    "aclnnExpSegsumBackward",
    "aclnnExpSegsumBackwardGetWorkspaceSize",
    "aclnnUpsampleNearest3dBackward",
    "aclnnUpsampleNearest3dBackwardGetWorkspaceSize",
]


@reports(0, None)
def aclnnAddRmsNormQuantGetWorkspaceSize(
    x1: Any,
    x2: Any,
    gamma: Any,
    scales1: Any,
    scales2Optional: Any,
    zeroPoints1Optional: Any,
    zeroPoints2Optional: Any,
    axis: int,
    epsilon: float,
    divMode: bool,
    y1Out: Any,
    y2Out: Any,
    xOut: Any,
) -> FirstPhase:
    return first_phase(AddRmsNormQuant, locals(), lambda _: {"rounding": "fused"})


@reports(0, None)
def aclnnUpsampleNearest3dBackwardGetWorkspaceSize(
    gradOut: Any,
    outputSize: Any,
    inputSize: Any,
    scalesD: float,
    scalesH: float,
    scalesW: float,
    gradInput: Any,
) -> FirstPhase:
    """The page gives its sizes twice over, and its layout as the tensors' format."""
    require_all(locals())
    named = {"scalesD": scalesD, "scalesH": scalesH, "scalesW": scalesW}
    scales = tuple(attributes.real(name, each) for name, each in named.items())
    output_size = int_array("outputSize", outputSize, 3)
    input_size = int_array("inputSize", inputSize, 5)
    layout, other = Operand("gradOut", gradOut).layout(), Operand("gradInput", gradInput).layout()
    if other != layout:
        raise AclError(f"gradInput's format reads as {other}; it must be {layout}, like gradOut's")

    def translate(views: Mapping[str, View]) -> dict[str, Any]:
        source, target = views["grad_out"].spec, views["grad_input"].spec
        check_volume(source)
        check_volume(target)
        large, small = (spec.permuted(LAYOUTS[layout]).shape for spec in (source, target))
        if output_size != large[2:]:
            raise AclError(
                f"outputSize is {output_size}; it must be gradOut's D, H, W: {large[2:]}"
            )
        # The page gives an NDHWC tensor's inputSize in both orders.
        if input_size not in (target.shape, small):
            raise AclError(
                f"inputSize is {input_size}; it must be gradInput's shape, {target.shape}"
            )
        if small[:2] != large[:2]:
            raise AclError(
                f"gradInput's N and C are {small[:2]}; they must be gradOut's, {large[:2]}"
            )
        return {"input_size": target.shape, "scales": scales, "layout": layout, "page_bounds": True}

    tensors = {"gradOut": gradOut, "gradInput": gradInput}
    return first_phase(UpsampleNearest3dBackward, tensors, translate)


@reports(0, None)
def aclnnExpSegsumBackwardGetWorkspaceSize(
    gradOutput: Any, gradSelf: Any, gradInput: Any
) -> FirstPhase:
    return first_phase(ExpSegsumBackward, locals())


@reports()
def aclnnAddRmsNormQuant(
    workspace: Any, workspaceSize: int, executor: Executor | int | None, stream: int | None = None
) -> int:
    return second_phase("aclnnAddRmsNormQuant", workspace, workspaceSize, executor, stream)


@reports()
def aclnnUpsampleNearest3dBackward(
    workspace: Any, workspaceSize: int, executor: Executor | int | None, stream: int | None = None
) -> int:
    return second_phase(
        "aclnnUpsampleNearest3dBackward", workspace, workspaceSize, executor, stream
    )


@reports()
def aclnnExpSegsumBackward(
    workspace: Any, workspaceSize: int, executor: Executor | int | None, stream: int | None = None
) -> int:
    return second_phase("aclnnExpSegsumBackward", workspace, workspaceSize, executor, stream)
