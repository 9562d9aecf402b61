"""Microscaling (MX): blocks of 8-bit or 4-bit floats, in which each block has a power of two.

A scale is an E8M0 byte: b stands for 2 ** (b - 127), and 255 for NaN. Scales are stored in pairs.
"""

import math
from collections.abc import Sequence

import ml_dtypes
import torch
from torch import Tensor
from torch.nn import functional

from foothill.composite import packing, rules, type_numbers
from foothill.composite.rules import TensorMeta
from foothill.composite.type_numbers import E8M0, FP4
from foothill.core.dtypes import E4M3FN, E5M2

BLOCK = 32
TYPES = (FP4, E4M3FN, E5M2)
ROUND_MODES = ("rint", "round", "floor")
SCALE_TYPES = (torch.uint8, torch.float8_e8m0fnu)

_BIAS, _NAN = 127, 255
_FORMATS = {
    FP4: ml_dtypes.finfo(ml_dtypes.float4_e2m1fn),
    E4M3FN: ml_dtypes.finfo(ml_dtypes.float8_e4m3fn),
    E5M2: ml_dtypes.finfo(ml_dtypes.float8_e5m2),
}


def pairs(length: int, block: int = BLOCK) -> int:
    """How many pairs of scales so many values have."""
    return (length + 2 * block - 1) // (2 * block)


def scale_values(scales: Tensor) -> Tensor:
    """E8M0 bytes, in float32."""
    return packing.widened(scales, E8M0)


def rule(
    name: str, shape: Sequence[int], dtype: str, axis: int = -1, block: int = BLOCK
) -> tuple[TensorMeta, TensorMeta]:
    """What `quantized` returns for the argument `name`."""
    scales = list(shape)
    scales[axis] = pairs(shape[axis], block)
    codes = packing.packed_shape(name, tuple(shape), torch.uint8) if dtype == FP4 else shape
    return TensorMeta(codes, type_numbers.storage(dtype)), TensorMeta((*scales, 2), torch.uint8)


def check_options(dtype: str, round_mode: str, scale_alg: int | None) -> None:
    rules.choice("round_mode", round_mode, ROUND_MODES)
    rules.choice("scale_alg", scale_alg or 0, (0, 1), unimplemented=(2,))
    if dtype == FP4:
        rules.choice("for FP4, scale_alg", scale_alg or 0, (0,))


def in_blocks(x: Tensor, block: int, count: int) -> Tensor:
    """The last dimension as (count, block), in float32 and padded with zeros."""
    padded = functional.pad(x.float(), (0, count * block - x.shape[-1]))
    return padded.reshape(*x.shape[:-1], count, block)


def quantized(
    x: Tensor,
    dtype: str,
    axis: int = -1,
    block: int = BLOCK,
    round_mode: str = "rint",
    scale_alg: int | None = 0,
) -> tuple[Tensor, Tensor]:
    """The codes and the scales. scale_alg 1 rounds each scale up, so that nothing saturates."""
    length, axis = x.shape[axis], axis % x.ndim
    blocks = in_blocks(x.movedim(axis, -1), block, 2 * pairs(length, block))
    largest = blocks.abs().amax(-1)
    (fraction, exponent), top = largest.frexp(), math.frexp(float(_FORMATS[dtype].max))
    exponent = exponent - top[1] + ((fraction > top[0]) if scale_alg else 0)
    scales = (exponent + _BIAS).clamp(0, _NAN - 1).masked_fill(largest == 0, 0)
    scales = scales.masked_fill(~largest.isfinite(), _NAN).to(torch.uint8)

    scaled = blocks / scale_values(scales)[..., None]
    if round_mode == "floor":  # a quotient that has underflowed must still round down
        scaled = torch.where(blocks < 0, scaled.clamp_max(-(2.0**-100)), scaled)
    values = _rounded(scaled.flatten(-2)[..., :length].movedim(-1, axis), dtype, round_mode)
    codes = packing.packed(packing.fp4_codes(values), torch.uint8) if dtype == FP4 else values
    scales = scales.unflatten(-1, (scales.shape[-1] // 2, 2)).movedim(-2, axis)
    return codes.to(type_numbers.storage(dtype)), scales


def _rounded(values: Tensor, dtype: str, round_mode: str) -> Tensor:
    """Values that the type holds, still in float32. Larger ones saturate."""
    form = _FORMATS[dtype]
    values = values.clamp(-float(form.max), float(form.max))
    # Clearing a float's sign and fraction leaves the power of two below it.
    binade = (values.view(torch.int32) & 0x7F800000).view(torch.float32)
    spacing = binade.clamp_(min=float(form.smallest_normal)).mul_(float(form.eps))
    steps = values.div_(spacing)
    if round_mode == "round":
        return (steps.trunc() + (2 * steps.frac()).trunc()).copysign_(steps).mul_(spacing)
    return (steps.floor_() if round_mode == "floor" else steps.round_()).mul_(spacing)
