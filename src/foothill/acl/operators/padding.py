"""Padding."""

import torch
from torch import Tensor

from foothill.acl.composite_phase import aclnn
from foothill.composite import any_type, rules
from foothill.composite.any_type import bits, copied
from foothill.composite.declaration import composite
from foothill.composite.rules import TensorMeta
from foothill.core.errors import AclError


def _constant_rule(
    self: Tensor, pad: list[int], value: float, out_dtype: torch.dtype
) -> TensorMeta:
    rules.entries("pad", pad, *range(0, 2 * self.ndim + 1, 2))
    shape = list(self.shape)
    for dim, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
        if shape[-dim] + min(before, 0) + min(after, 0) < 0:
            raise AclError(f"pad is {tuple(pad)}; it crops more than self has, {tuple(self.shape)}")
        shape[-dim] += before + after
    result = copied("self", self, shape, out_dtype)
    any_type.check_scalar("value", value, out_dtype)
    return result


@aclnn(
    "aclnnConstantPadNd(const aclTensor* self, const aclIntArray* pad, const aclScalar* value, "
    "aclTensor* out)"
)
@composite(rule=_constant_rule)
def constant_pad(self: Tensor, pad: list[int], value: float, out_dtype: torch.dtype) -> Tensor:
    """out = self, with value around it. pad has a count before and after each dimension, from the
    last backwards. A negative one crops.
    """
    filler = bits(any_type.scalar(value, out_dtype)).item()
    # functional.pad would pass the filler's bits through a float64.
    return torch.constant_pad_nd(bits(self.to(out_dtype)), pad, filler).view(out_dtype)


def _reflection_rule(self: Tensor, padding: list[int], out_dtype: torch.dtype) -> TensorMeta:
    rules.shape("self", self, [None] * 2, [None] * 3)
    rules.entries("padding", padding, 2)
    length = self.shape[-1]
    if not all(0 <= count < length for count in padding):
        raise AclError(
            f"padding is {tuple(padding)}; each must be 0 or more, and below the last size of "
            f"self, {length}"
        )
    return copied("self", self, rules.resized(self, -1, length + sum(padding)), out_dtype)


@aclnn("aclnnReflectionPad1d(const aclTensor* self, const aclIntArray* padding, aclTensor* out)")
@composite(rule=_reflection_rule)
def reflection_pad(self: Tensor, padding: list[int]) -> Tensor:
    """out = self, (N, C, L) or (C, L), mirrored about its ends for padding[0] elements before and
    padding[1] after.
    """
    rows, (before, after) = bits(self), padding
    parts = rows[..., 1 : before + 1].flip(-1), rows, rows[..., -after - 1 : -1].flip(-1)
    return torch.cat(parts, -1).view(self.dtype)
