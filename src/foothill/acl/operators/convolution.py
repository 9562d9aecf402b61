"""Convolution."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from foothill.acl.composite_phase import aclnn
from foothill.composite import cube_math, rules, windows
from foothill.composite.declaration import composite
from foothill.composite.mixed_types import REALS
from foothill.composite.rules import TensorMeta
from foothill.core.errors import AclError


class _Convolution(NamedTuple):
    input: Tensor
    weight: Tensor
    bias: Tensor | None
    stride: list[int]
    padding: list[int]
    dilation: list[int]
    transposed: bool
    output_padding: list[int]
    groups: int
    cube_math_type: int


def _output_channels(call: _Convolution) -> int:
    channels, groups, weight = call.input.shape[1], call.groups, call.weight
    if groups < 1 or channels % groups:
        raise AclError(f"groups is {groups}; it must divide the {channels} channels of input")
    leading = (channels, None) if call.transposed else (None, channels // groups)
    rules.shape("weight", weight, (*leading, *[None] * (call.input.ndim - 2)))
    if not weight.numel() or weight.shape[0] % groups:
        raise AclError(
            f"weight has shape {tuple(weight.shape)}; no size may be 0, and groups, {groups}, must "
            "divide the first"
        )
    return weight.shape[1] * groups if call.transposed else weight.shape[0]


def _output_sizes(call: _Convolution) -> list[int]:
    sizes, kernel = call.input.shape[2:], call.weight.shape[2:]
    axes = windows.axes(sizes, kernel, call.stride, call.padding, call.dilation)
    extras = windows.for_each_axis("output_padding", call.output_padding, len(axes), 0)
    if not call.transposed:
        if any(extras):
            raise AclError(f"output_padding is {tuple(extras)}; it must be 0 unless transposed")
        return windows.places("input", axes)
    lengths = []
    for axis, extra in zip(axes, extras, strict=True):
        rules.between("an entry of output_padding", extra, 0, max(axis.stride, axis.dilation) - 1)
        lengths.append((axis.size - 1) * axis.stride + axis.span + extra - 2 * axis.padding)
    if min(lengths) < 1:
        raise AclError(f"padding is {tuple(call.padding)}; it crops the whole result away")
    return lengths


def _convolution_rule(call: _Convolution, out_dtype: torch.dtype) -> TensorMeta:
    for name in ("input", "weight", "bias"):
        rules.dtype(name, getattr(call, name), *REALS)
    cube_math.check(call.cube_math_type)
    rules.shape("input", call.input, *([None] * rank for rank in (3, 4, 5)))
    windows.check_images("input", call.input, call.input.ndim)
    channels = _output_channels(call)
    rules.shape("bias", call.bias, (channels,))
    return TensorMeta((call.input.shape[0], channels, *_output_sizes(call)), out_dtype)


@aclnn(
    "aclnnConvolution(const aclTensor* input, const aclTensor* weight, "
    "const aclTensor* biasOptional, const aclIntArray* stride, const aclIntArray* padding, "
    "const aclIntArray* dilation, bool transposed, const aclIntArray* outputPadding, "
    "int64_t groups, aclTensor* out, int8_t cubeMathType)"
)
@composite(rule=_convolution_rule, mixes_types=True)
def convolution(call: _Convolution) -> Tensor:
    """out = torch.convolution of input, (N, C, ...), in 1 to 3 dimensions. A cube_math_type of 2
    rounds input and weight to float16 first; 0, 1 and 3 change nothing.
    """
    return torch.convolution(
        cube_math.rounded(call.input, call.cube_math_type).contiguous(),
        cube_math.rounded(call.weight, call.cube_math_type).contiguous(),
        None if call.bias is None else call.bias.contiguous(),
        call.stride,
        call.padding,
        call.dilation,
        call.transposed,
        call.output_padding,
        call.groups,
    )


def _im2col_rule(
    self: Tensor,
    kernel: list[int],
    dilation: list[int],
    padding: list[int],
    stride: list[int],
    out_dtype: torch.dtype,
) -> TensorMeta:
    rules.dtype("self", self, *REALS)
    windows.check_images("self", self, 3, 4)
    axes = windows.axes(self.shape[-2:], kernel, stride, padding, dilation)
    rows = self.shape[-3] * math.prod(axis.kernel for axis in axes)
    return TensorMeta((*self.shape[:-3], rows, math.prod(windows.places("self", axes))), out_dtype)


@aclnn(
    "aclnnIm2col(const aclTensor* self, const aclIntArray* kernel, const aclIntArray* dilation, "
    "const aclIntArray* padding, const aclIntArray* stride, aclTensor* out)"
)
@composite(rule=_im2col_rule, mixes_types=True)
def im2col(
    self: Tensor, kernel: list[int], dilation: list[int], padding: list[int], stride: list[int]
) -> Tensor:
    """out = a column for each window of self, as torch.nn.functional.unfold: (N, C, H, W) gives
    (N, C * kH * kW, windows). Each list has the height first.
    """
    pairs = [(values[0], values[-1]) for values in (kernel, dilation, padding, stride)]
    return functional.unfold(self, *pairs)
