"""Random operands of four bits and 8-bit floats, for the records."""

import torch

from foothill.npu.format_tags import Format, tagged
from records.record import integers, normal

# The numbers of these types in the torch_npu module.
FP4, E8M0 = 296, 293


def fp8(*shape, dtype=torch.float8_e4m3fn):
    return (4 * normal(*shape)).to(dtype)


def fp4(*shape):
    return integers(0, 256, *shape, dtype=torch.uint8)


def int4(*shape):
    return integers(-(2**31), 2**31, *shape)


def fp4_in_float32(*shape):
    """None is a NaN, whose bits a conversion might change."""
    return (int4(*shape) & ~(1 << 30)).view(torch.float32)


def powers(*shape):
    return integers(124, 131, *shape, dtype=torch.uint8)


def in_nz(tensor):
    return tagged(tensor, Format.FRACTAL_NZ)
