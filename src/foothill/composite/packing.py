"""Narrow numbers. Those of four bits lie several to an element, with the first in the lowest bits.

An int32 holds eight int4 values. A byte holds two FP4 (E2M1) codes, and a float32 holds eight.
"""

import functools

import ml_dtypes
import numpy as np
import torch
from torch import Tensor

from foothill.composite.type_numbers import FP4, INT4
from foothill.core.errors import AclError


def per_element(dtype: torch.dtype) -> int:
    return 2 * dtype.itemsize


@functools.cache
def values_of_codes(kind: str) -> tuple[float, ...]:
    """What each of the sixteen codes of INT4 or FP4 stands for."""
    element = {INT4: ml_dtypes.int4, FP4: ml_dtypes.float4_e2m1fn}[kind]
    return tuple(np.arange(16, dtype=np.uint8).view(element).astype(np.float32).tolist())


def packed_shape(name: str, shape: tuple[int, ...], dtype: torch.dtype) -> tuple[int, ...]:
    """The shape of the argument `name`, once its last dimension is packed into `dtype`."""
    if shape[-1] % (count := per_element(dtype)):
        raise AclError(
            f"{name} has shape {tuple(shape)}; for codes of 4 bits its last dimension must be a "
            f"multiple of {count}"
        )
    return (*shape[:-1], shape[-1] // count)


def packed(codes: Tensor, dtype: torch.dtype) -> Tensor:
    """Packs the low four bits of each integer, along the last dimension."""
    low_bits = (codes & 15).to(torch.uint8)
    pairs = (low_bits[..., ::2] | low_bits[..., 1::2] << 4).flatten()
    shape = packed_shape("codes", codes.shape, dtype)
    return pairs.view(dtype).view(shape) if pairs.numel() else pairs.new_empty(shape, dtype=dtype)


def fp4_codes(values: Tensor) -> Tensor:
    """The code of each float32 value, or 0 if FP4 lacks it."""
    magnitudes = values.new_tensor(values_of_codes(FP4)[:8])
    sizes = values.abs().contiguous()
    codes = torch.bucketize(sizes, magnitudes, out_int32=True).clamp_max_(7)
    return (codes + 8 * values.signbit()).masked_fill_(magnitudes[codes] != sizes, 0)


def unpacked_shape(tensor: Tensor, dim: int) -> list[int]:
    shape = list(tensor.shape)
    shape[dim] *= per_element(tensor.dtype)
    return shape


@functools.cache
def _pairs_of_values(kind: str) -> Tensor:
    """For each byte, its two values as float32, side by side in one element."""
    values = np.array(values_of_codes(kind), np.float32)
    pairs = np.stack([values[np.arange(256) & 15], values[np.arange(256) >> 4]], -1)
    return torch.from_numpy(pairs).view(torch.int64)[:, 0]


def unpacked(tensor: Tensor, kind: str, dim: int = -1) -> Tensor:
    """The values of INT4 or FP4 codes, in float32. `dim` is the packed dimension."""
    rows = tensor.transpose(dim, -1)
    shape = unpacked_shape(rows, -1)
    if not rows.numel():
        return rows.new_empty(shape, dtype=torch.float32).transpose(dim, -1)
    rows = rows.view(torch.uint8) if rows.itemsize == 1 else rows  # PyTorch cannot copy its int4
    indices = rows.contiguous().view(-1).view(torch.uint8).int()
    table = _pairs_of_values(kind).to(tensor.device)
    return table.index_select(0, indices).view(torch.float32).view(shape).transpose(dim, -1)


@functools.cache
def _values_of_bytes(kind: str) -> Tensor:
    every_byte = np.arange(256, dtype=np.uint8)
    return torch.from_numpy(every_byte.view(getattr(ml_dtypes, kind)).astype(np.float32))


def widened(tensor: Tensor, kind: str) -> Tensor:
    """Bytes of an 8-bit float type, in float32. A table is several times as fast as `float()`."""
    if tensor.ndim > 1 and tensor.stride(-2) < tensor.stride(-1):
        return widened(tensor.mT, kind).mT
    indices = tensor.view(torch.uint8).int().flatten()
    return _values_of_bytes(kind).to(tensor.device).index_select(0, indices).view(tensor.shape)
