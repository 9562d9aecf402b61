"""The product of two quantised matrices, and its packed scales."""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import kernels, limits, mx, rules, type_numbers
from foothill.composite.declaration import composite
from foothill.composite.matmul import batches, coded, coded_limits, int8_product
from foothill.composite.matmul.coded_limits import Operands
from foothill.composite.quantization import to_codes
from foothill.composite.rules import FLOATS, HALVES, TensorMeta
from foothill.composite.type_numbers import FP4, INT4
from foothill.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT8, INT32
from foothill.core.errors import AclError, require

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
    """Turns a product's sums, which it overwrites, into a result of `dtype`."""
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


def output_type(number: int | torch.dtype, name: str = "output_dtype") -> torch.dtype:
    accepted = (INT8, FLOAT16, BFLOAT16, INT32, FLOAT32)
    return type_numbers.storage(type_numbers.read(name, number, accepted))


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
    x1_dtype: int | None
    x2_dtype: int | None
    pertoken_scale_dtype: int | None
    scale_dtype: int | None
    group_sizes: list[int] | None

    @property
    def dtype(self) -> torch.dtype:
        return torch.int8 if self.output_dtype is None else output_type(self.output_dtype)

    @property
    def kinds(self) -> tuple[str, str]:
        return (
            coded.element_type("x1", self.x1, self.x1_dtype),
            coded.element_type("x2", self.x2, self.x2_dtype),
        )

    @property
    def depth(self) -> int:
        return coded.depth_of(self.x1, self.kinds[0])

    @property
    def has_floats(self) -> bool:
        return self.kinds[0] not in (INT8, INT4)

    @property
    def is_mx(self) -> bool:
        return FP4 in self.kinds or coded.is_mx_scale(self.scale)


def _rule(a: _QuantMatmul) -> TensorMeta:
    left, right = a.kinds
    coded.check_element_type("x1", left, (INT8, INT4, *coded.FP8, FP4))
    partners = (*coded.FP8, FP4) if left in coded.FP8 else (left,)
    coded.check_element_type("x2", right, partners, f"beside an x1 of {left}, ")
    rules.rank("x1", a.x1, 2)
    rows, width = a.x1.shape[-2], coded.width_of("x2", a.x2, right, a.depth)
    batch = batches.check("x2", a.x1, a.x2)
    coded.check_scale_type("scale", a.scale, a.scale_dtype)
    coded.check_scale_type("pertoken_scale", a.pertoken_scale, a.pertoken_scale_dtype)
    coded.check_group_sizes(a.group_sizes, a.is_mx)
    rules.shape("bias", a.bias, (width,), *([(*batch, 1, width)] if len(batch) == 1 else []))
    if a.dtype != torch.int8:
        rules.absent("unless the result is int8", offset=a.offset)
    if a.has_floats:
        rules.choice(f"for an x1 of {left}, output_dtype", a.dtype, FLOATS)
        rules.floats(bias=a.bias)
    (_check_mx_scales if a.is_mx else _check_scales)(a, width)
    return TensorMeta((*batch, rows, width), a.dtype)


def _check_mx_scales(a: _QuantMatmul, width: int) -> None:
    coded.check_element_type("x1", a.kinds[0], (*coded.FP8, FP4), "with MX scales, ")
    require(pertoken_scale=a.pertoken_scale)
    rules.shape("with MX scales, x2", a.x2, (None, None))
    for name, shape in {
        "scale": (mx.pairs(a.depth), width, 2),
        "pertoken_scale": (*a.x1.shape[:-1], mx.pairs(a.depth), 2),
    }.items():
        rules.dtype(name, getattr(a, name), *mx.SCALE_TYPES)
        rules.shape(name, getattr(a, name), shape)


def _check_scales(a: _QuantMatmul, width: int) -> None:
    if a.has_floats:
        rules.floats(pertoken_scale=a.pertoken_scale)
    else:
        check_int8_product("x1", a.depth, a.dtype, bias=a.bias, pertoken_scale=a.pertoken_scale)
    rules.dtype("scale", a.scale, torch.int64, *FLOATS)
    rules.floats(offset=a.offset)
    rules.shape("scale", a.scale, (1,), (width,))
    rules.shape("offset", a.offset, (1,), (width,))
    every_row = torch.Size(a.x1.shape[:-1]).numel()
    rules.shape("pertoken_scale", a.pertoken_scale, (a.x1.shape[-2],), (every_row,))


def _has_floats(a: _QuantMatmul) -> bool:
    return a.has_floats


def _operands(a: _QuantMatmul) -> Operands:
    return Operands(a.x1, a.kinds[0], a.x2, a.kinds[1], a.bias, (a.scale, a.pertoken_scale))


def _int4_fits(a: _QuantMatmul) -> bool:
    return a.kinds[0] != INT4 or (a.x1.is_contiguous() and a.dtype in HALVES)


def _has_listed_types(a: _QuantMatmul) -> bool:
    scale, has_row_scale = a.scale.dtype, a.pertoken_scale is not None
    bias = torch.int32 if a.bias is None else a.bias.dtype
    if scale == torch.float16:  # which has a limit of its own
        return True
    if a.kinds[0] == INT4 and scale == torch.int64:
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
        limits.only_on("950", "an x1 of 8-bit floats or FP4", _has_floats),
        *coded_limits.of_floats(_operands),
        coded_limits.packing(_operands),
        limits.needs("an int4 x1 must be contiguous, and its output_dtype a half", _int4_fits),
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

    A product of integers is exact. An int32 result is not scaled. With a float32 scale, no
    pertoken_scale, and a float16 or int8 result, torch_npu packs their scale and offset as
    npu_trans_quant_param does. So the scale keeps only 10 bits of its fraction.

    Args:
        x1, x2: (..., M, K) and (..., K, N), whose leading dimensions broadcast. Both are int8; or
            int4, in int32; or 8-bit floats or FP4, though an FP4 x1 needs an FP4 x2. x1 is packed
            along K, and x2 along N or, as a transposed view, along K.
        x1_dtype, x2_dtype: torch_npu.float4_e2m1fn_x2 says that bytes hold FP4.
        scale: (1,) or (N,). Floats, or int64 with a float32's bits in the low half of each. For
            floats it may be MX scales, (ceil(K / 64), N, 2), and for FP4 it must. pertoken_scale is
            then MX scales too, (..., M, ceil(K / 64), 2).
        scale_dtype, pertoken_scale_dtype: torch_npu.float8_e8m0fnu says that uint8 holds MX scales.
        group_sizes: with MX scales, [1, 1, 32] or [0, 0, 32], if it is given.
        offset: floats, (1,) or (N,). Only for an int8 result.
        pertoken_scale: floats, (M,), or one for each row of every matrix in x1.
        bias: int32 or floats, (N,), or (batch, 1, N) if the result has three dimensions.
        output_dtype: int8, which is the default; float16, bfloat16, float32 or int32.

    Returns:
        y: (..., M, N).

    Readings:
        Sources differ on which half type a bias may have for a float16 result. Both pass.
        An offset that is packed in an int64 scale applies to an int8 result, unless `offset` does.
        group_sizes may be left out, and either form serves for any MX operands.
        One source allows no bias beside pertoken_scale in int4, but a caller passes one.

    Outside check:
        Tested for int8, with real callers' code. The other forms are unchecked.
    """
    (left, right), rows = a.kinds, a.x1.shape[-2]
    if a.is_mx:
        assert a.pertoken_scale is not None
        x_scales = coded.mx_runs_by_row(a.pertoken_scale.flatten(0, -3))
        weight = coded.Matrix(a.x2, right, a.depth, [coded.mx_runs_by_column(a.scale)])
        y = coded.product(coded.decoded_rows(a.x1.flatten(0, -2), left, x_scales), weight)
        y = y.view(*a.x1.shape[:-1], weight.width)
        return y if a.bias is None else y.add_(a.bias)

    def in_float32(x: Tensor, weight: Tensor) -> Tensor:
        """It is exact for int4, since no sum reaches 2**24."""
        y = coded.product(coded.decoded_rows(x, left), coded.Matrix(weight, right, a.depth))
        return y.int() if left == INT4 else y

    sums = batches.multiplied(
        a.x1, a.x2, int8_product.exact_product if left == INT8 else in_float32
    )
    scale, offset, row_scale = a.scale, a.offset, a.pertoken_scale
    if row_scale is not None:
        row_scale = row_scale.reshape(*((rows,) if len(row_scale) == rows else a.x1.shape[:-1]), 1)
    elif (
        scale.dtype == torch.float32 and not a.has_floats and a.dtype in (torch.float16, torch.int8)
    ):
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

    Outside check:
        Tested, with real callers' code.
    """
    return _packed(scale, offset, to_nearest=round_mode == 1)
