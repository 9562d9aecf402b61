"""Conversions and fills."""

import math

import numpy as np
import torch
from torch import Tensor

from foothill.acl import small_kernels
from foothill.acl.composite_phase import aclnn
from foothill.composite import any_type, mixed_types, rules, stock_rules
from foothill.composite.declaration import composite
from foothill.composite.rules import TensorMeta, type_names
from foothill.core.errors import AclError


def _converted(name: str, tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """What a float gives in an integer type that cannot hold it depends on the processor."""
    truncates = tensor.is_floating_point() and not dtype.is_floating_point and dtype != torch.bool
    if truncates and tensor.numel():
        for value in map(float, tensor.double().aminmax()):
            if not (math.isfinite(value) and int(value) in any_type.integer_range(dtype)):
                raise AclError(f"{name} holds {value}, which {type_names(dtype)} cannot hold")
    return tensor.to(dtype)


@aclnn(
    "aclnnCast(const aclTensor* self, aclDataType dtype, aclTensor* out)", kernel=small_kernels.cast
)
@composite(rule=stock_rules.like("self", dtype="dtype"))
def cast(self: Tensor, dtype: torch.dtype) -> Tensor:
    """out = self, as dtype. Floats round to nearest even. Into integers they are truncated, and
    must fit.
    """
    return _converted("self", self, dtype)


def _copy_rule(self: Tensor, src: Tensor) -> TensorMeta:
    rules.broadcasts("src", src, self.shape)
    return rules.like(self)


@aclnn("aclnnInplaceCopy(aclTensor* selfRef, const aclTensor* src)", kernel=small_kernels.copy)
@composite(rule=_copy_rule)
def copy(self: Tensor, src: Tensor) -> Tensor:
    """out = src, which is broadcast, and converted as by aclnnCast."""
    return _converted("src", src, self.dtype).expand(self.shape)


def _fill_rule(self: Tensor, value: float) -> TensorMeta:
    any_type.check_scalar("value", value, self.dtype)
    return rules.like(self)


@aclnn("aclnnInplaceZero(aclTensor* selfRef)", constants={"value": 0}, summary="selfRef = 0.")
@aclnn("aclnnInplaceFillScalar(aclTensor* selfRef, const aclScalar* value)")
@composite(rule=_fill_rule)
def fill(self: Tensor, value: float) -> Tensor:
    """out = value. A type of integers must hold it exactly."""
    return any_type.scalar(value, self.dtype).expand(self.shape)


def _length(start: float, end: float, step: float, out_size: int) -> int:
    if all(isinstance(value, int) for value in (start, end, step)):
        return int(-((start - end) // step))
    # A C caller sizes its output in float or in double, and near a whole number the two differ.
    with np.errstate(all="ignore"):
        in_float = np.ceil((np.float32(end) - np.float32(start)) / np.float32(step))
    in_double = math.ceil((end - start) / step)
    return out_size if out_size == in_float and abs(out_size - in_double) == 1 else in_double


def _arange_rule(
    start: float, end: float, step: float, out_dtype: torch.dtype, out_size: int
) -> TensorMeta:
    for name, value in {"start": start, "end": end, "step": step}.items():
        if not math.isfinite(value):
            raise AclError(f"{name} is {value}; it must be finite")
    if step == 0 or not 0 <= (end - start) / step < 2**63:
        raise AclError(f"step is {step}; it must lead from start, {start}, to end, {end}")
    length = _length(start, end, step, out_size)
    if not out_dtype.is_floating_point:
        any_type.check_scalar("start", start, out_dtype)
        any_type.check_scalar("step", step, torch.int64)
        last = int(start) + max(length - 1, 0) * int(step)
        any_type.check_scalar("the last element before end", last, out_dtype)
    return TensorMeta((length,), out_dtype)


@aclnn(
    "aclnnArange(const aclScalar* start, const aclScalar* end, const aclScalar* step, "
    "aclTensor* out)"
)
@composite(rule=_arange_rule)
def arange(start: float, end: float, step: float, out_dtype: torch.dtype, out_size: int) -> Tensor:
    """out[i] = start + i * step, for ceil((end - start) / step) elements, computed in float64.
    That count may be taken in float32 or in float64.
    """
    counts = torch.arange(_length(start, end, step, out_size), device="cpu")
    if out_dtype.is_floating_point:
        return start + counts.double() * step
    return mixed_types.wrapped(start) + counts * int(step)
