"""The int8 matrix product, and its packed scales."""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import kernels, limits, rules, type_numbers
from foothill.composite.declaration import composite
from foothill.composite.matmul import int8_product
from foothill.composite.quantization import to_codes
from foothill.composite.rules import FLOATS, TensorMeta
from foothill.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT8, INT32
from foothill.core.errors import AclError

# A packed scale is an int64: a float32 in the low 32 bits, an offset in the 9 bits from 37, and a
# flag. Packing keeps only the float's sign, its exponent and 10 bits of its fraction.
_DROPPED_BITS = 13
_OFFSET_SHIFT, _OFFSET_BITS = 37, 9
_FLAG = 1 << 46


def _packed(scale: Tensor, offset: Tensor | None, *, to_nearest: bool = False) -> Tensor:
    bits = scale.view(torch.int32).long() & 0xFFFFFFFF
    if to_nearest:
        bits = bits + (1 << (_DROPPED_BITS - 1)) - 1 + ((bits >> _DROPPED_BITS) & 1)
    packed: Tensor = (bits & (2**32 - 2**_DROPPED_BITS)) | _FLAG
    if offset is not None:
        whole = offset.nan_to_num().round().clamp(-256, 255).long()
        packed = packed | ((whole & (2**_OFFSET_BITS - 1)) << _OFFSET_SHIFT)
    return packed


def _unpacked(packed: Tensor) -> tuple[Tensor, Tensor]:
    """The scale and the offset."""
    offset = (packed << (64 - _OFFSET_SHIFT - _OFFSET_BITS)) >> (64 - _OFFSET_BITS)
    return packed.int().view(torch.float32), offset


def dequantized(
    sums: Tensor,
    dtype: torch.dtype,
    bias: Tensor | None,
    scale: Tensor | None,
    row_scale: Tensor | None,
    offset: Tensor | None = None,
) -> Tensor:
    """Turns a product's int32 sums, which it overwrites, into a result of `dtype`."""
    if bias is not None and bias.dtype == torch.int32:
        sums, bias = sums.add_(bias), None
    if scale is None or dtype == torch.int32:
        return sums
    if scale.dtype == torch.int64:
        scale, packed_offset = _unpacked(scale)
        offset = packed_offset if offset is None else offset
    values = sums.new_empty(sums.shape, dtype=torch.float32 if dtype == torch.int8 else dtype)
    kernels.dequantize(values, sums, scale, row_scale, bias)
    if dtype != torch.int8:
        return values
    return to_codes(values if offset is None else values.add_(offset))


def output_type(number: int | torch.dtype) -> torch.dtype:
    accepted = (INT8, FLOAT16, BFLOAT16, INT32, FLOAT32)
    return type_numbers.storage(type_numbers.read("output_dtype", number, accepted))


def check_int8_product(
    name: str, depth: int, dtype: torch.dtype, **arguments: Tensor | None
) -> None:
    """Checks a product of `depth` columns. The keywords are its bias and its per-row scale."""
    if depth > int8_product.LONGEST_SUM:
        raise AclError(f"{name} has {depth} columns; so long a sum could overflow int32")
    bias = arguments.pop("bias")
    rules.dtype("bias", bias, torch.int32, *(() if dtype == torch.int32 else FLOATS))
    rules.floats(**arguments)
    if dtype == torch.int32:
        rules.absent("for an int32 result, which is not scaled", **arguments)


class _QuantMatmul(NamedTuple):
    x1: Tensor
    x2: Tensor
    scale: Tensor
    offset: Tensor | None
    pertoken_scale: Tensor | None
    bias: Tensor | None
    output_dtype: int | None

    @property
    def dtype(self) -> torch.dtype:
        return torch.int8 if self.output_dtype is None else output_type(self.output_dtype)

    def batch(self) -> list[int]:
        """The result's leading dimensions."""
        pairs = itertools.zip_longest(self.x1.shape[-3::-1], self.x2.shape[-3::-1], fillvalue=1)
        return [second if first == 1 else first for first, second in pairs][::-1]


def _rule(a: _QuantMatmul) -> TensorMeta:
    for name, operand in {"x1": a.x1, "x2": a.x2}.items():
        rules.dtype(name, operand, torch.int8)
        rules.rank(name, operand, 2)
    (rows, depth), width, batch = a.x1.shape[-2:], a.x2.shape[-1], a.batch()
    rules.shape("x2", a.x2, (*a.x2.shape[:-2], depth, None))
    rules.broadcasts("x2", a.x2, (*batch, depth, width))
    check_int8_product("x1", depth, a.dtype, bias=a.bias, pertoken_scale=a.pertoken_scale)
    rules.dtype("scale", a.scale, torch.int64, *FLOATS)
    rules.floats(offset=a.offset)
    if a.dtype != torch.int8:
        rules.absent("unless the result is int8", offset=a.offset)
    rules.shape("scale", a.scale, (1,), (width,))
    rules.shape("offset", a.offset, (1,), (width,))
    rules.shape("pertoken_scale", a.pertoken_scale, (rows,), (torch.Size(a.x1.shape[:-1]).numel(),))
    rules.shape("bias", a.bias, (width,), *([(*batch, 1, width)] if len(batch) == 1 else []))
    return TensorMeta((*batch, rows, width), a.dtype)


def _has_listed_types(a: _QuantMatmul) -> bool:
    scale, has_row_scale = a.scale.dtype, a.pertoken_scale is not None
    bias = torch.int32 if a.bias is None else a.bias.dtype
    if scale == torch.float16:  # which has a limit of its own
        return True
    if a.dtype in (torch.bfloat16, torch.int32):
        return scale in (torch.float32, torch.bfloat16) and bias != torch.float16
    if has_row_scale:
        return a.dtype == torch.float16 and scale == torch.float32
    is_static = scale in (torch.int64, torch.float32) and bias == torch.int32
    return is_static and a.dtype != torch.float32


@composite(
    rule=_rule,
    limits=[
        limits.ranks("x1 x2", 2, 6),
        limits.not_empty("x1 x2"),
        limits.every("x1 x2", "have a last size of at most 65535", lambda x: x.shape[-1] <= 65535),
        limits.types("offset pertoken_scale", torch.float32),
        limits.needs(
            "scale must not be float16",
            lambda scale: scale.dtype != torch.float16,
            "vllm-ascend#7443",
        ),
        limits.needs(
            "output_dtype must be bfloat16 or int32, with a float32 or bfloat16 scale and no "
            "float16 bias; or float16, with a float32 scale and a pertoken_scale; or float16 or "
            "int8, with an int64 or float32 scale, no pertoken_scale and no float bias",
            _has_listed_types,
        ),
    ],
)
def quant_matmul(a: _QuantMatmul) -> Tensor:
    """y = (x1 @ x2 + an int32 bias) * scale * pertoken_scale + a float bias + offset.

    The product is exact. An int32 result is not scaled. With a float32 scale, no pertoken_scale,
    and a float16 or int8 result, torch_npu packs the scale and the offset as
    npu_trans_quant_param does. So the scale keeps only 10 bits of its fraction.

    Args:
        x1, x2: int8, (..., M, K) and (..., K, N). Their leading dimensions broadcast.
        scale: (1,) or (N,). Floats, or int64 with a float32's bits in the low half of each.
        offset: floats, (1,) or (N,). Only for an int8 result.
        pertoken_scale: floats, (M,), or one for each row of every matrix in x1.
        bias: int32 or floats, (N,), or (batch, 1, N) if the result has three dimensions.
        output_dtype: int8, which is the default; float16, bfloat16, float32 or int32.

    Returns:
        y: (..., M, N).

    Readings:
        Sources differ on which half type a bias may have for a float16 result. Both pass.
        An offset that is packed in an int64 scale applies to an int8 result, unless `offset` does.
    """
    batch, (rows, depth), width = a.batch(), a.x1.shape[-2:], a.x2.shape[-1]
    if a.x2.ndim == 2:
        sums = int8_product.exact_product(a.x1.flatten(0, -2), a.x2).view(*batch, rows, width)
    else:
        x1, x2 = a.x1.expand(*batch, rows, depth), a.x2.expand(*batch, depth, width)
        sums = a.x1.new_empty(*batch, rows, width, dtype=torch.int32)
        for index in itertools.product(*map(range, batch)):
            sums[index] = int8_product.exact_product(x1[index], x2[index])

    scale, offset, row_scale = a.scale, a.offset, a.pertoken_scale
    if row_scale is not None:
        row_scale = row_scale.reshape(*((rows,) if len(row_scale) == rows else a.x1.shape[:-1]), 1)
    elif scale.dtype == torch.float32 and a.dtype in (torch.float16, torch.int8):
        scale, offset = _packed(scale, offset), None
    return dequantized(sums, a.dtype, a.bias, scale, row_scale, offset)


def _packing_rule(scale: Tensor, offset: Tensor | None, round_mode: int | None) -> TensorMeta:
    rules.choice("round_mode", round_mode, (0, 1, None))
    for name, tensor in {"scale": scale, "offset": offset}.items():
        rules.dtype(name, tensor, torch.float32)
        rules.shape(name, tensor, (None,), (1, None))
    other = scale if offset is None else offset
    width = other.shape[-1] if scale.shape[-1] == 1 else scale.shape[-1]
    shape = (1, width)[-max(scale.ndim, other.ndim) :]
    rules.broadcasts("offset", offset, shape)
    return TensorMeta(shape, torch.int64)


@composite(rule=_packing_rule, limits=[limits.not_empty("scale offset")])
def trans_quant_param(scale: Tensor, offset: Tensor | None, round_mode: int | None) -> Tensor:
    """Packs scales and offsets into the int64 form that npu_quant_matmul takes.

    Bits 0 to 31 are the scale's, with the lowest 13 cleared. Bits 37 to 45 hold the offset, rounded
    and clamped to [-256, 255]. Bit 46 is set.

    Args:
        scale, offset: float32, (1,), (N,) or (1, N).
        round_mode: 0 drops the 13 bits, and 1 rounds them away.

    Returns:
        packed: int64, of the shape that the two broadcast to.

    Readings:
        In round_mode 1, ties go to even.
    """
    return _packed(scale, offset, to_nearest=round_mode == 1)
