"""Quantisation with scales that the caller gives."""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill import ops
from foothill.composite import limits, quantization, rules, type_numbers
from foothill.composite.declaration import composite
from foothill.composite.rules import FLOATS, TensorMeta
from foothill.composite.type_numbers import INT4
from foothill.core.dtypes import INT8, INT32, QUANTIZED, UINT8
from foothill.core.errors import AclError


class _Quantize(NamedTuple):
    self: Tensor
    scales: Tensor
    zero_points: Tensor | None
    dtype: int
    axis: int
    div_mode: bool


def _code_type(a: _Quantize) -> str:
    return type_numbers.read("dtype", a.dtype, (*QUANTIZED, UINT8, INT32, INT4))


def _axis(a: _Quantize) -> int:
    """torch_npu's multiplying kernel reads every axis above -2 as the last, even the default 1."""
    return -1 if not a.div_mode and a.axis > -2 else a.axis


def _rule(a: _Quantize) -> TensorMeta:
    rules.floats(self=a.self, scales=a.scales)
    rules.dtype("zero_points", a.zero_points, torch.int8, torch.uint8, torch.int32, *FLOATS)
    rules.rank("self", a.self, 1)
    axis = _axis(a)
    along = f"axis {axis}" if axis == a.axis else "the last axis since div_mode is false"
    for name, parameter in {"scales": a.scales, "zero_points": a.zero_points}.items():
        if parameter is not None and parameter.numel() != 1:
            rules.dimension("axis", axis, a.self.ndim)
            padded = [1] * a.self.ndim
            padded[axis] = a.self.shape[axis]
            try:
                rules.shape(name, parameter, [a.self.shape[axis]], padded)
            except AclError as refusal:
                raise AclError(f"{refusal}, along {along}") from None
    return quantization.codes_like("self", a.self.shape, _code_type(a))


def _types_fit(self: Tensor, scales: Tensor, zero_points: Tensor | None, div_mode: bool) -> bool:
    zeros = None if zero_points is None else zero_points.dtype
    if not div_mode:
        return scales.dtype == self.dtype and zeros in (None, self.dtype)
    is_listed = zeros in (None, torch.int8, torch.uint8, torch.int32, torch.bfloat16)
    return is_listed and scales.dtype != torch.float16


def _output_fits(dtype: int, div_mode: bool) -> bool:
    accepted = (INT8, UINT8, INT32) if div_mode else (INT8, INT4)
    return type_numbers.described(dtype) in accepted


@composite(
    rule=_rule,
    limits=[
        limits.needs(
            "with div_mode, scales must be float32 or bfloat16, and zero_points int8, uint8, int32 "
            "or bfloat16; without, both must have the type of self",
            _types_fit,
        ),
        limits.needs(
            "dtype must be int8, uint8 or int32 with div_mode, and int8 or quint4x2 without",
            _output_fits,
        ),
        limits.needs(
            "without div_mode, scales must lie along the last dimension, or the one before it if "
            "axis is -2",
            lambda scales, axis, div_mode: div_mode or axis >= -2 or scales.numel() == 1,
        ),
    ],
    takes_dtensors=True,
)
def quantize(a: _Quantize) -> Tensor:
    """self / scales + zero_points, or with * if div_mode is false, rounded to `dtype`.

    Args:
        self: floats.
        scales, zero_points: each a vector along `axis`, the same with the rank of `self` and 1s
            elsewhere, or one element.
        dtype: int8, uint8, int32, quint4x2 or an 8-bit float.
        axis: if div_mode is false, every axis above -2, the default too, means the last dimension.

    Returns:
        y: as `self`, in `dtype`. For quint4x2 it is int32, with eight codes in each element.

    Outside check:
        Tested, with real callers' code.
    """
    dtype, axis = _code_type(a), _axis(a)
    # Not flatten, which a DTensor of PyTorch 2.7 lacks in inference mode.
    scales, zero_points = (x if x is None else x.view(x.numel()) for x in (a.scales, a.zero_points))
    codes: Tensor = ops.quantize.quantize(
        a.self, scales, zero_points, INT8 if dtype == INT4 else dtype, axis, a.div_mode
    )
    return quantization.packed_int4(codes) if dtype == INT4 else codes
