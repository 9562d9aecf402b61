"""Quantisation with a scale that each row finds for itself."""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill import hifloat8, ops
from foothill.composite import kernels, limits, packing, rules, type_numbers, undefined
from foothill.composite.by_name import ByName
from foothill.composite.declaration import composite
from foothill.composite.rules import HALVES, TensorMeta
from foothill.composite.type_numbers import INT4
from foothill.core.dtypes import HIFLOAT8, INT8, LARGEST
from foothill.core.errors import AclError, require

_LARGEST = {**LARGEST, INT4: 7}


def code_type(name: str, number: int | None) -> str:
    """The type that a dynamic quantisation's argument asks for."""
    return INT8 if number is None else type_numbers.read(name, number, list(_LARGEST))


def integer_codes(name: str) -> limits.ArgumentLimit:
    """The limit that the argument must not ask for an 8-bit float, which A2 lacks."""
    holds = ByName(lambda number: code_type(name, number) in (INT8, INT4), name)
    return limits.needs(f"{name} must be int8 or quint4x2", holds)


def codes_like(name: str, shape: torch.Size | tuple[int, ...], dtype: str) -> TensorMeta:
    """The shape and type of the argument `name`, once it is quantised."""
    if dtype != INT4:
        return TensorMeta(shape, type_numbers.storage(dtype))
    return TensorMeta(packing.packed_shape(name, shape, torch.int32), torch.int32)


def packed_int4(codes: Tensor) -> Tensor:
    """Saturates int8 codes to [-8, 7], and packs them."""
    return packing.packed(codes.clamp(-8, 7), torch.int32)


def to_codes(values: Tensor, dtype: str = INT8) -> Tensor:
    """Rounds and saturates float32 values, which it overwrites. For integers, NaN gives 0."""
    if dtype in (INT8, INT4):
        codes = values.nan_to_num_().clamp_(-128, 127).round_().to(torch.int8)
        return codes if dtype == INT8 else packed_int4(codes)
    values.clamp_(-_LARGEST[dtype], _LARGEST[dtype])
    encoded: Tensor = (
        hifloat8.encode(values) if dtype == HIFLOAT8 else values.to(type_numbers.storage(dtype))
    )
    return encoded


def quantized_rows(
    x: Tensor, dtype: str = INT8, smooth_scales: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The codes, and each row's scale. A row of zeros has zeros for both."""
    if dtype == INT4:
        return quantized_over(
            x.float() if smooth_scales is None else x.float() * smooth_scales, dtype, (-1,)
        )
    return ops.dynamic_quant.dynamic_quant(
        x if x.is_floating_point() else x.float(), smooth_scales, dtype=dtype
    )


def quantized_over(
    x: Tensor, dtype: str, axes: tuple[int, ...], largest_code: float | None = None
) -> tuple[Tensor, Tensor]:
    """The codes of float32 values, and a scale for each of their parts along `axes`."""
    # amax raises for an empty tensor, so use sum, which gives 0.
    largest = x.abs().amax(axes, keepdim=True) if x.numel() else x.sum(axes, keepdim=True)
    scales = largest / (largest_code or _LARGEST[dtype])
    return to_codes(x / scales.masked_fill(scales == 0, 1), dtype), scales.squeeze(axes)


def by_group(table: Tensor, counts: list[int]) -> Tensor:
    """Row g of `table`, once for each of group g's rows."""
    return table.repeat_interleave(torch.tensor(counts, dtype=torch.int64, device=table.device), 0)


def _scale_axes(input: Tensor, quant_mode: str) -> tuple[int, ...]:
    """The dimensions that share a scale."""
    axes = {"pertoken": (-1,), "perchannel": (-2,), "pertensor": tuple(range(input.ndim))}
    rules.choice("quant_mode", quant_mode, axes)
    rules.rank("input", input, 2 if quant_mode == "perchannel" else 1)
    return axes[quant_mode]


def _dynamic_quant_rule(
    input: Tensor,
    smooth_scales: Tensor | None,
    group_index: Tensor | None,
    dst_type: int | None,
    quant_mode: str,
) -> tuple[TensorMeta, TensorMeta]:
    rules.floats(input=input, smooth_scales=smooth_scales)
    shared = [axis % input.ndim for axis in _scale_axes(input, quant_mode)]
    groups: tuple[int, ...] = ()
    if group_index is not None:
        require(smooth_scales=smooth_scales)
        rules.dtype("group_index", group_index, *rules.INDICES)
        rules.shape("group_index", group_index, (None,))
        groups = group_index.shape
    rules.shape("smooth_scales", smooth_scales, (*groups, input.shape[-1]))
    kept = [size for axis, size in enumerate(input.shape) if axis not in shared]
    scales = TensorMeta([1] if quant_mode == "pertensor" else kept, torch.float32)
    return codes_like("input", input.shape, code_type("dst_type", dst_type)), scales


@composite(
    rule=_dynamic_quant_rule,
    limits=[
        limits.types("input smooth_scales", *HALVES),
        limits.every("input", "have at least 2 dimensions", lambda x: x.ndim >= 2),
        limits.types("group_index", torch.int32),
        integer_codes("dst_type"),
    ],
)
def dynamic_quant(
    input: Tensor,
    smooth_scales: Tensor | None,
    group_index: Tensor | None,
    dst_type: int | None,
    quant_mode: str,
) -> tuple[Tensor, Tensor]:
    """t = input * smooth_scales;  scale = max(abs(t)) / 127 for each row;  y = round(t / scale).

    Args:
        input: floats, (..., H).
        smooth_scales: floats, (H,), or (G, H) with `group_index`.
        group_index: integers, (G,): the row at which each group ends. The last is the row count.
        dst_type: int8, quint4x2 or an 8-bit float. Its largest value takes the place of 127.
        quant_mode: a scale for each row ('pertoken'), for each column of each matrix
            ('perchannel'), or for everything ('pertensor').

    Returns:
        y: as `input`, in `dst_type`. For quint4x2 it is int32, with eight codes in each element.
        scale: float32, of shape input.shape[:-1] by default, and (1,) for 'pertensor'.

    Readings:
        A row of zeros gives zeros and a scale of 0.

    Outside check:
        Tested, with real callers' code.
    """
    dtype = code_type("dst_type", dst_type)
    if quant_mode == "pertoken" and group_index is None:
        return quantized_rows(input, dtype, smooth_scales)
    if smooth_scales is not None and group_index is not None:
        counts = rules.counts("group_index", group_index.tolist(), cumulative=True)
        rules.total("group_index", counts, input.shape[:-1].numel(), "input")
        smooth_scales = by_group(smooth_scales, counts).view(input.shape)
    smoothed = input if smooth_scales is None else input.float() * smooth_scales
    if quant_mode == "pertoken":
        return quantized_rows(smoothed, dtype)
    return quantized_over(smoothed.float(), dtype, _scale_axes(input, quant_mode))


class _DequantSwigluQuant(NamedTuple):
    x: Tensor
    weight_scale: Tensor | None
    activation_scale: Tensor | None
    bias: Tensor | None
    quant_scale: Tensor | None
    quant_offset: Tensor | None
    group_index: Tensor | None
    activate_left: bool
    quant_mode: int
    dst_type: int | None
    swiglu_mode: int
    clamp_limit: float
    glu_alpha: float
    glu_bias: float


def _dequant_swiglu_quant_rule(a: _DequantSwigluQuant) -> tuple[TensorMeta, TensorMeta]:
    rules.dtype("x", a.x, torch.int32, *rules.FLOATS)
    rules.shape("x", a.x, (None, None))
    rows, width = a.x.shape
    if width % 2:
        raise AclError(f"x has shape {tuple(a.x.shape)}; its last size must be even")
    rules.choice("quant_mode", a.quant_mode, (0, 1))
    rules.choice("swiglu_mode", a.swiglu_mode, (0, 1, 2))
    rules.between("clamp_limit", a.clamp_limit, 0)
    rules.floats(weight_scale=a.weight_scale, activation_scale=a.activation_scale)
    rules.floats(quant_scale=a.quant_scale, quant_offset=a.quant_offset)
    rules.dtype("bias", a.bias, torch.int32, *rules.FLOATS)
    rules.dtype("group_index", a.group_index, *rules.INDICES)
    rules.shape("group_index", a.group_index, (None,))
    rules.shape("activation_scale", a.activation_scale, (rows, 1), (rows,))
    groups = 1 if a.group_index is None else a.group_index.shape[0]
    tables = {"weight_scale": width, "bias": width}
    for name, size in {**tables, "quant_scale": width // 2, "quant_offset": width // 2}.items():
        rules.shape(name, getattr(a, name), (groups, size), *([(size,)] if groups == 1 else []))
    if a.quant_mode == 1:
        rules.absent("with quant_mode 1, which finds its own scales", quant_offset=a.quant_offset)
    codes = codes_like("the result", (rows, width // 2), code_type("dst_type", a.dst_type))
    return codes, TensorMeta((rows,), torch.float32)


def _gated(
    x: Tensor, scale: Tensor | None, row_scale: Tensor | None, a: _DequantSwigluQuant
) -> Tensor:
    """Dequantises x, and applies the gate."""
    half = x.shape[1] // 2
    columns = [slice(0, half), slice(half, None)][:: 1 if a.activate_left else -1]
    if a.swiglu_mode == 1:
        columns = [slice(0, None, 2), slice(1, None, 2)]
    v = x.new_empty(x.shape, dtype=torch.float32)
    gate, other = (
        kernels.dequantize(out, x[:, part], scale if scale is None else scale[..., part], row_scale)
        for out, part in zip((v[:, :half], v[:, half:]), columns, strict=True)
    )
    if a.swiglu_mode == 0:
        gated: Tensor = ops.swiglu.swiglu(v)
        return gated
    gate, other = gate.clamp_max(a.clamp_limit), other.clamp(-a.clamp_limit, a.clamp_limit)
    return gate * (a.glu_alpha * gate).sigmoid_() * (other + a.glu_bias)


@composite(
    rule=_dequant_swiglu_quant_rule,
    limits=[
        limits.types("x", torch.int32, *HALVES),
        limits.needs(
            "an int32 x needs activation_scale, and a float one takes neither that nor bias",
            lambda x, activation_scale, bias: (
                activation_scale is bias is None
                if x.is_floating_point()
                else activation_scale is not None
            ),
        ),
        limits.types("weight_scale activation_scale", torch.float32),
        limits.types("bias", torch.int32),
        limits.types("group_index", torch.int64),
        limits.needs(
            "with group_index, bias and quant_offset must be None",
            lambda group_index, bias, quant_offset: (
                group_index is None or bias is quant_offset is None
            ),
        ),
        limits.needs(
            "with group_index, half of x's width must be a multiple of 64, and at most 10496",
            lambda x, group_index: (
                group_index is None or (x.shape[1] % 128 == 0 and x.shape[1] <= 2 * 10496)
            ),
        ),
        integer_codes("dst_type"),
    ],
)
def dequant_swiglu_quant(a: _DequantSwigluQuant) -> tuple[Tensor, Tensor]:
    """v = (x + bias) * weight_scale * activation_scale; then a gate; then quantisation.

    Args:
        x: int32 or floats, (T, 2H).
        weight_scale, bias: (G, 2H), or (2H,) for one group.
        activation_scale: floats, (T, 1) or (T,).
        quant_scale, quant_offset: floats, (G, H), or (H,) for one group.
        group_index: integers, (G,): how many rows each group has. Rows past their sum give zeros.
        activate_left: by default it is the second half, a, that is activated; b is the other.
        swiglu_mode: 0 is silu(a) * b. 1 and 2 are a * sigmoid(glu_alpha * a) * (b + glu_bias),
            with a at most `clamp_limit` and b within it. In 1, a is the even columns, b the odd.
        quant_mode: 1 multiplies by quant_scale, and then works as npu_dynamic_quant.
            0, the default, is round(gated / quant_scale + quant_offset).

    Returns:
        y: (T, H), in `dst_type`, which is int8 by default.
        scale: float32 (T,). Zeros for quant_mode 0.

    Readings:
        Sources differ on whether quant_mode 0 divides or multiplies. It divides here.

    Outside check:
        Tested, with real callers' code, except for an int32 x.
    """
    dtype, rows = code_type("dst_type", a.dst_type), len(a.x)
    counts = [rows]
    if a.group_index is not None:
        counts = rules.counts("group_index", a.group_index.tolist(), cumulative=False)
        rules.total("group_index", counts, rows, "x", exact=False)
    used = sum(counts)

    def for_each_row(table: Tensor) -> Tensor:
        return table if len(counts) == 1 else by_group(table, counts)

    v = a.x[:used]
    if a.bias is not None:
        is_exact = not (v.is_floating_point() or a.bias.is_floating_point())
        v = ((v.long() if is_exact else v.float()) + for_each_row(a.bias)).float()
    y = _gated(
        v,
        None if a.weight_scale is None else for_each_row(a.weight_scale),
        None if a.activation_scale is None else a.activation_scale[:used].reshape(used, 1),
        a,
    )
    if a.quant_mode and a.quant_scale is not None and len(counts) == 1:
        codes, scales = quantized_rows(y, dtype, a.quant_scale.flatten())
    elif a.quant_mode:
        codes, scales = quantized_rows(
            y if a.quant_scale is None else y * for_each_row(a.quant_scale), dtype
        )
    else:
        y = y if a.quant_scale is None else y / for_each_row(a.quant_scale)
        y = y if a.quant_offset is None else y + for_each_row(a.quant_offset)
        codes, scales = to_codes(y, dtype), y.new_zeros(0)
    return undefined.padded(codes, rows), undefined.padded(scales, rows)
