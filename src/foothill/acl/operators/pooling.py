"""Pooling and upsampling. An image is (N, C, H, W), and each list has the height first."""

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


class _Pool(NamedTuple):
    self: Tensor
    kernel: list[int]
    stride: list[int]
    padding: list[int]
    ceil_mode: bool


def _pooled_shape(pool: _Pool, dilation: list[int]) -> list[int]:
    rules.dtype("self", pool.self, *REALS)
    windows.check_images("self", pool.self, 3, 4)
    stride = pool.stride or pool.kernel
    axes = windows.axes(pool.self.shape[-2:], pool.kernel, stride, pool.padding, dilation)
    if any(axis.padding > axis.kernel // 2 for axis in axes):
        raise AclError(f"padding must be at most half of kernel, {tuple(pool.kernel)}")
    return [*pool.self.shape[:-2], *windows.places("self", axes, pool.ceil_mode)]


def _average_rule(
    pool: _Pool, divisor_override: int, cube_math_type: int, out_dtype: torch.dtype
) -> TensorMeta:
    cube_math.check(cube_math_type)
    rules.between("divisor_override", divisor_override, -(2**31), 2**31 - 1)
    return TensorMeta(_pooled_shape(pool, [1]), out_dtype)


@aclnn(
    "aclnnAvgPool2d(const aclTensor* self, const aclIntArray* kernel, const aclIntArray* stride, "
    "const aclIntArray* padding, bool ceilMode, bool countIncludePad, int64_t divisorOverride, "
    "int8_t cubeMathType, aclTensor* out)",
    header="avgpool2d",
)
@composite(rule=_average_rule, mixes_types=True)
def average_pool(
    pool: _Pool, count_include_pad: bool, divisor_override: int, cube_math_type: int
) -> Tensor:
    """out = torch.nn.functional.avg_pool2d of self. A divisor_override of 0 means none. A
    cube_math_type of 2 rounds self to float16 first; 0, 1 and 3 change nothing.
    """
    return functional.avg_pool2d(
        cube_math.rounded(pool.self, cube_math_type),
        pool.kernel,
        pool.stride,
        pool.padding,
        pool.ceil_mode,
        count_include_pad,
        divisor_override or None,
    )


def _max_rule(
    pool: _Pool, auto_pad: int, dilation: list[int], out_dtype: torch.dtype
) -> TensorMeta:
    rules.choice("auto_pad", auto_pad, [0])
    rules.entries("padding", pool.padding, 4)
    if len(set(pool.padding)) > 1:
        raise AclError(
            f"padding is {tuple(pool.padding)}; its entries must be equal, since foothill does "
            "not know their order"
        )
    return TensorMeta(_pooled_shape(pool._replace(padding=pool.padding[:1]), dilation), out_dtype)


@aclnn(
    "aclnnMaxPool(const aclTensor* self, const aclIntArray* kernel, const aclIntArray* stride, "
    "int64_t autoPad, const aclIntArray* pads, const aclIntArray* dilation, int64_t ceilMode, "
    "aclTensor* out)",
    renames={"pads": "padding"},
    codes={"ceilMode": [False, True]},
)
@composite(rule=_max_rule, mixes_types=True)
def max_pool(pool: _Pool, dilation: list[int]) -> Tensor:
    """out = torch.nn.functional.max_pool2d of self. auto_pad must be 0. padding has four entries,
    which must be equal, since no caller shows their order.
    """
    return torch.max_pool2d(
        pool.self, pool.kernel, pool.stride, pool.padding[:1], dilation, pool.ceil_mode
    )


def _upsample_rule(self: Tensor, output_size: list[int], out_dtype: torch.dtype) -> TensorMeta:
    rules.dtype("self", self, *REALS)
    windows.check_images("self", self, 4)
    rules.entries("output_size", output_size, 2)
    sizes = windows.for_each_axis("output_size", output_size, 2, 1)
    return TensorMeta((*self.shape[:2], *sizes), out_dtype)


@aclnn(
    "aclnnUpsampleNearest2d(const aclTensor* self, const aclIntArray* outputSize, aclTensor* out)",
    header="upsample_nearest_2d",
)
@composite(rule=_upsample_rule, mixes_types=True)
def upsample_nearest(self: Tensor, output_size: list[int]) -> Tensor:
    """out = self, (N, C, H, W), resized to output_size as torch.nn.functional.interpolate does in
    mode 'nearest'.
    """
    resized: Tensor = functional.interpolate(self, output_size)
    return resized
