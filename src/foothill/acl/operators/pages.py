"""The operators of the reference pages. They need no PyTorch."""

from collections.abc import Mapping
from typing import Any

from foothill.acl.arguments import Operand, int_array
from foothill.acl.executors import Executor
from foothill.acl.page_phase import PageOperator, executor_for
from foothill.core import attributes
from foothill.core.errors import AclError
from foothill.core.tensor import View
from foothill.ops.add_rms_norm_quant import AddRmsNormQuant
from foothill.ops.exp_segsum import ExpSegsumBackward
from foothill.ops.upsample_nearest3d import LAYOUTS, UpsampleNearest3dBackward, check_volume


@PageOperator(
    "aclnnAddRmsNormQuant(const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma, "
    "const aclTensor* scales1, const aclTensor* scales2Optional, "
    "const aclTensor* zeroPoints1Optional, const aclTensor* zeroPoints2Optional, int64_t axis, "
    "double epsilon, bool divMode, aclTensor* y1Out, aclTensor* y2Out, aclTensor* xOut)"
)
def add_rms_norm_quant(**arguments: Any) -> Executor:
    """xOut = x1 + x2. y1Out and y2Out are its RMSNorm, quantised by each pair of scales and zero
    points.
    """
    return executor_for(AddRmsNormQuant, arguments, lambda _: {"rounding": "fused"})


@PageOperator(
    "aclnnUpsampleNearest3dBackward(const aclTensor* gradOut, const aclIntArray* outputSize, "
    "const aclIntArray* inputSize, double scalesD, double scalesH, double scalesW, "
    "aclTensor* gradInput)",
    header="upsample_nearest_3d_backward",
)
def upsample_nearest3d_backward(
    gradOut: Any,
    outputSize: Any,
    inputSize: Any,
    scalesD: float,
    scalesH: float,
    scalesW: float,
    gradInput: Any,
) -> Executor:
    """Each element of gradInput is the sum of gradOut over the outputs that copied it."""
    # The page gives its sizes twice over, and its layout as the tensors' format.
    named = {"scalesD": scalesD, "scalesH": scalesH, "scalesW": scalesW}
    scales = tuple(attributes.real(name, scale) for name, scale in named.items())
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
    return executor_for(UpsampleNearest3dBackward, tensors, translate)


@PageOperator(
    "aclnnExpSegsumBackward(const aclTensor* gradOutput, const aclTensor* gradSelf, "
    "aclTensor* gradInput)"
)
def exp_segsum_backward(**arguments: Any) -> Executor:
    """gradInput[k] is the sum of gradOutput[i, j] * gradSelf[i, j] over i >= k and j < k."""
    return executor_for(ExpSegsumBackward, arguments)
