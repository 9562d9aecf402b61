"""Storage formats. foothill keeps one layout, and only remembers which format was asked for."""

import enum

import torch
from torch import Tensor

from foothill.npu.calls import rules
from foothill.npu.calls.declaration import composite
from foothill.npu.calls.rules import Result, like


class Format(enum.IntEnum):
    """torch_npu.Format: the layouts of a device's memory."""

    UNDEFINED = -1
    NCHW = 0
    NHWC = 1
    ND = 2
    NC1HWC0 = 3
    FRACTAL_Z = 4
    NC1HWC0_C04 = 12
    HWCN = 16
    NDHWC = 27
    FRACTAL_NZ = 29
    NCDHW = 30
    NDC1HWC0 = 32
    FRACTAL_Z_3D = 33
    NC = 35
    NCL = 47


_NUMBERS = [each.value for each in Format]


def _tagged(tensor: Tensor, acl_format: int) -> Tensor:
    # The storage carries the tag, so that it survives `parameter.data = tensor`.
    vars(tensor.untyped_storage())["acl_format"] = acl_format
    return tensor


def _cast_rule(self: Tensor, acl_format: int) -> Result:
    rules.choice("acl_format", acl_format, _NUMBERS)
    return like(self)


@composite(
    "npu_format_cast(Tensor self, int acl_format, *, int? customize_dtype=None, "
    "int? input_dtype=None) -> Tensor",
    rule=_cast_rule,
)
def npu_format_cast(self: Tensor, acl_format: int) -> Tensor:
    """A copy whose storage is tagged with a format, for get_npu_format to report.

    Args:
        self: any tensor.
        acl_format: a `torch_npu.Format`, such as ND (2) or FRACTAL_NZ (29).

    Returns:
        copy: the same shape, type and values.
    """
    return _tagged(self.clone(memory_format=torch.contiguous_format), acl_format)


@composite("npu_format_cast_(Tensor(a!) self, int acl_format) -> Tensor(a!)", rule=_cast_rule)
def npu_format_cast_(self: Tensor, acl_format: int) -> None:
    """npu_format_cast in place. It tags the storage of `self`, and returns `self`."""
    _tagged(self, acl_format)


@composite("get_npu_format(Tensor self) -> int", rule=lambda: Format.ND.value)
def get_npu_format(self: Tensor) -> int:
    """The format that the storage of `self` was last cast to.

    Readings:
        A tensor that was never cast reports ND (2), though a device may say 0 if it has 4
        dimensions.
    """
    acl_format: int = vars(self.untyped_storage()).get("acl_format", Format.ND.value)
    return acl_format
