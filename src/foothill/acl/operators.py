"""The pages' two-phase calls. A first phase returns (workspace size, executor, status)."""

from typing import Any

from foothill.acl.arguments import Operand, int_array, optional
from foothill.acl.executors import Executor, FirstPhase, first_phase, second_phase
from foothill.acl.status import reports
from foothill.core import attributes, dtypes
from foothill.core.call import Call
from foothill.core.errors import AclError, require
from foothill.core.products import Product
from foothill.core.tensor import View
from foothill.ops import add_rms_norm_quant, exp_segsum, upsample_nearest3d
from foothill.ops.upsample_nearest3d import LAYOUTS, Scale, Sizes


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
    require(x1=x1, x2=x2, gamma=gamma, scales1=scales1, y1Out=y1Out, y2Out=y2Out, xOut=xOut)
    require(axis=axis, epsilon=epsilon, divMode=divMode)
    options = add_rms_norm_quant.Options(
        attributes.real("epsilon", epsilon),
        attributes.flag("divMode", divMode),
        axis=attributes.integer("axis", axis),
    )
    inputs = [
        Operand("x1", x1),
        Operand("x2", x2),
        Operand("gamma", gamma),
        None,  # beta
        Operand("scales1", scales1),
        optional("zeroPoints1Optional", zeroPoints1Optional),
        optional("scales2Optional", scales2Optional),
        optional("zeroPoints2Optional", zeroPoints2Optional),
    ]
    named = {"y1Out": y1Out, "y2Out": y2Out, "xOut": xOut}
    outputs = [Operand(name, each, is_output=True) for name, each in named.items()]

    def bind(product: Product, *views: Any) -> Call:
        reads, writes = views[: len(inputs)], views[len(inputs) :]
        for y in writes[:2]:
            if y.spec.dtype == dtypes.UINT8:
                raise AclError(
                    f"{y.spec.name} is uint8, which is not an output type; for HiFloat8 codes, "
                    "give the tensor the type ACL_HIFLOAT8"
                )
        return add_rms_norm_quant.bind(reads, writes, options, product)

    return first_phase("aclnnAddRmsNormQuant", [*inputs, *outputs], bind)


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
    given_scales = {"scalesD": scalesD, "scalesH": scalesH, "scalesW": scalesW}
    require(gradOut=gradOut, outputSize=outputSize, inputSize=inputSize, gradInput=gradInput)
    require(**given_scales)
    scales = tuple(Scale(name, attributes.real(name, each)) for name, each in given_scales.items())
    output_size = int_array("outputSize", outputSize, 3)
    input_size = int_array("inputSize", inputSize, 5)
    grad_out, grad_input = (
        Operand("gradOut", gradOut),
        Operand("gradInput", gradInput, is_output=True),
    )
    if (other := grad_input.layout()) != (layout := grad_out.layout()):
        raise AclError(f"gradInput's format reads as {other}; it must be {layout}, like gradOut's")

    def bind(product: Product, source: View, target: View) -> Call:
        for view in (source, target):
            upsample_nearest3d.check_volume(view.spec)
        large, small = (view.spec.permuted(LAYOUTS[layout]).shape for view in (source, target))
        if output_size != large[2:]:
            raise AclError(
                f"outputSize is {output_size}; it must be gradOut's D, H, W: {large[2:]}"
            )
        # The page gives an NDHWC tensor's inputSize in both orders.
        if input_size not in (shape := target.spec.shape, small):
            raise AclError(f"inputSize is {input_size}; it must be gradInput's shape, {shape}")
        if small[:2] != large[:2]:
            raise AclError(
                f"gradInput's N and C are {small[:2]}; they must be gradOut's, {large[:2]}"
            )
        sizes = Sizes("inputSize", shape)
        return upsample_nearest3d.bind_backward(source, sizes, scales, layout, target, product)

    return first_phase("aclnnUpsampleNearest3dBackward", [grad_out, grad_input], bind)


@reports(0, None)
def aclnnExpSegsumBackwardGetWorkspaceSize(
    gradOutput: Any, gradSelf: Any, gradInput: Any
) -> FirstPhase:
    require(gradOutput=gradOutput, gradSelf=gradSelf, gradInput=gradInput)
    grad, output = Operand("gradOutput", gradOutput), Operand("gradSelf", gradSelf)
    result = Operand("gradInput", gradInput, is_output=True)

    def bind(product: Product, *views: View) -> Call:
        return exp_segsum.bind_backward(views[0], views[1], views[2], product)

    return first_phase("aclnnExpSegsumBackward", [grad, output, result], bind)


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
