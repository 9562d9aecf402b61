"""Products in which the weight has four or eight bits, with scales for its runs of rows."""

from typing import NamedTuple

import torch
from torch import Tensor

from foothill.composite import limits, mx, rules
from foothill.composite.declaration import composite
from foothill.composite.matmul import batches, coded, coded_limits, few_rows, quantized
from foothill.composite.matmul.coded_limits import Operands
from foothill.composite.mx_quantization import OUTER_BLOCK, outer_blocks
from foothill.composite.rules import FLOATS, HALVES, TensorMeta
from foothill.composite.type_numbers import FP4, INT4
from foothill.core.dtypes import INT8


class WeightQuant(NamedTuple):
    x: Tensor
    weight: Tensor
    antiquant_scale: Tensor
    antiquant_offset: Tensor | None
    bias: Tensor | None
    antiquant_group_size: int
    weight_dtype: int | None

    @property
    def kind(self) -> str:
        return coded.element_type("weight", self.weight, self.weight_dtype, float32_is_fp4=True)

    @property
    def depth(self) -> int:
        return self.x.shape[-1]

    @property
    def width(self) -> int:
        return coded.width_of("weight", self.weight, self.kind, self.depth)

    def runs(self, table: Tensor) -> coded.Runs:
        whole = mx.BLOCK if self.kind == FP4 else max(self.depth, 1)
        return coded.Runs(
            table[None] if table.ndim == 1 else table, self.antiquant_group_size or whole
        )


def weight_quant_rule(a: WeightQuant) -> TensorMeta:
    rules.floats(x=a.x, bias=a.bias)
    rules.rank("x", a.x, 2)
    coded.check_element_type("weight", a.kind, (INT8, INT4, FP4))
    width, batch = a.width, batches.check("weight", a.x, a.weight)
    rules.between("antiquant_group_size", a.antiquant_group_size, 0)
    if a.kind == FP4:
        rules.dtype("antiquant_scale", a.antiquant_scale, *mx.SCALE_TYPES)
        rules.absent("for an FP4 weight", antiquant_offset=a.antiquant_offset)
        rules.choice(
            "for an FP4 weight, antiquant_group_size", a.antiquant_group_size, (0, mx.BLOCK)
        )
    else:
        rules.floats(antiquant_scale=a.antiquant_scale, antiquant_offset=a.antiquant_offset)
    run = a.antiquant_group_size or (mx.BLOCK if a.kind == FP4 else 0)
    shapes = [((a.depth + run - 1) // run, width)] if run else [(1,), (1, 1), (width,), (1, width)]
    rules.shape("antiquant_scale", a.antiquant_scale, *shapes)
    rules.shape("antiquant_offset", a.antiquant_offset, a.antiquant_scale.shape)
    rules.shape("bias", a.bias, (width,), (1, width))
    return TensorMeta((*batch, a.x.shape[-2], width), a.x.dtype)


def _bias_fits(x: Tensor, bias: Tensor | None) -> bool:
    return bias is None or bias.dtype == (x.dtype if x.dtype == torch.float16 else torch.float32)


def _group_size_fits(x: Tensor, antiquant_group_size: int) -> bool:
    return antiquant_group_size % 32 == 0 and antiquant_group_size < max(x.shape[-1], 1)


def _sizes_fit(a: WeightQuant) -> bool:
    return max(a.depth, a.width) <= 65535


def _operands(a: WeightQuant) -> Operands:
    return Operands(a.x, coded.element_type("x", a.x), a.weight, a.kind)


def _is_fp4(a: WeightQuant) -> bool:
    return a.kind == FP4


WEIGHT_QUANT_LIMITS = [
    limits.only_on("950", "an FP4 weight", _is_fp4),
    limits.types("x", *HALVES).on(*limits.PRODUCTS, "950"),
    limits.one_type("x antiquant_scale antiquant_offset"),
    limits.needs("bias must be float16 for a float16 x, and otherwise float32", _bias_fits),
    limits.needs("antiquant_group_size must be a multiple of 32 below K", _group_size_fits).on(
        *limits.PRODUCTS, "950"
    ),
    limits.needs("x and weight must have a K and an N of at most 65535", _sizes_fit),
    limits.not_empty("x weight").on(*limits.PRODUCTS, "950"),
    coded_limits.packing(_operands),
]


def _on_kernel(a: WeightQuant) -> Tensor | None:
    """The product without its bias, if the kernel suits it."""
    if a.kind == FP4 or a.antiquant_offset is not None:
        return None
    shape = *batches.shape_of(a.x, a.weight), a.x.shape[-2], a.width
    y = a.x.new_empty(shape, dtype=a.x.dtype if a.bias is None else torch.float32)
    return (
        y
        if few_rows.multiply(a.x, a.weight, y, a.antiquant_scale, a.antiquant_group_size)
        else None
    )


def _by_panels(a: WeightQuant) -> Tensor:
    scales = [a.runs(a.antiquant_scale)]
    offset = None if a.antiquant_offset is None else a.runs(a.antiquant_offset)

    def multiply(x: Tensor, weight: Tensor) -> Tensor:
        return coded.product(x.float(), coded.Matrix(weight, a.kind, a.depth, scales, offset))

    return batches.multiplied(a.x, a.weight, multiply)


def weight_quant(a: WeightQuant) -> Tensor:
    if (y := _on_kernel(a)) is None:
        y = _by_panels(a)
    return y if a.bias is None else y.add_(a.bias)


@composite(rule=weight_quant_rule, limits=WEIGHT_QUANT_LIMITS)
def weight_quant_batchmatmul(a: WeightQuant) -> Tensor:
    """y = x @ ((weight + antiquant_offset) * antiquant_scale) + bias. The offset is added.

    Args:
        x: floats, (..., M, K).
        weight: int8, (..., K, N). Or int4 in int32, or FP4 in float32, as (K, N / 8), or as the
            transposed view (K / 8, N). With weight_dtype FP4 it may be bytes of two codes.
        antiquant_scale, antiquant_offset: floats of one shape: (1,), (1, 1), (N,) or (1, N). With
            an antiquant_group_size of g, (ceil(K / g), N). FP4 has E8M0 scales for each 32 rows.
        bias: floats, (N,) or (1, N).

    Returns:
        y: (..., M, N), in x's type.

    Readings:
        One source wants two dimensions, but torch_npu takes batches, so they are accepted.

    Outside check:
        Golden for int4, and tested for FP4.
    """
    return weight_quant(a)


class _DualLevel(NamedTuple):
    x1: Tensor
    x2: Tensor
    x1_level0_scale: Tensor
    x2_level0_scale: Tensor
    x1_level1_scale: Tensor
    x2_level1_scale: Tensor
    bias: Tensor | None
    output_dtype: int


def _dual_level_rule(a: _DualLevel) -> TensorMeta:
    for name, operand in {"x1": a.x1, "x2": a.x2}.items():
        rules.dtype(name, operand, *coded.FP4_BYTES)
    rules.shape("x1", a.x1, (None, None))
    rules.shape("x2", a.x2, (None, a.x1.shape[1]))
    rows, width, depth = a.x1.shape[0], a.x2.shape[0], coded.depth_of(a.x1, FP4)
    rules.floats(x1_level0_scale=a.x1_level0_scale, x2_level0_scale=a.x2_level0_scale, bias=a.bias)
    rules.shape("x1_level0_scale", a.x1_level0_scale, (rows, outer_blocks(depth)))
    rules.shape("x2_level0_scale", a.x2_level0_scale, (outer_blocks(depth), width))
    for name, count in {"x1_level1_scale": rows, "x2_level1_scale": width}.items():
        rules.dtype(name, getattr(a, name), *mx.SCALE_TYPES)
        rules.shape(name, getattr(a, name), (count, mx.pairs(depth), 2))
    rules.shape("bias", a.bias, (width,))
    rules.choice("output_dtype", dtype := quantized.output_type(a.output_dtype), FLOATS)
    return TensorMeta((rows, width), dtype)


@composite(
    rule=_dual_level_rule,
    limits=[
        limits.only_on("950"),
        limits.types("x1_level0_scale x2_level0_scale bias", torch.float32).on("950"),
        limits.needs(
            "output_dtype must be float16 or bfloat16",
            lambda output_dtype: quantized.output_type(output_dtype) in HALVES,
        ).on("950"),
    ],
)
def dual_level_quant_matmul(a: _DualLevel) -> Tensor:
    """y = x1 @ x2.T + bias, where each value is an FP4 code times its scales of both levels.

    Args:
        x1, x2: bytes of two FP4 codes, (M, K / 2) and (N, K / 2).
        x1_level0_scale, x2_level0_scale: floats, (M, ceil(K / 512)) and (ceil(K / 512), N).
        x1_level1_scale, x2_level1_scale: E8M0, (M, ceil(K / 64), 2) and (N, ceil(K / 64), 2).
        bias: floats, (N,).

    Returns:
        y: (M, N), in bfloat16 by default.

    Outside check:
        Tested.
    """
    outer = coded.Runs(a.x1_level0_scale.T, OUTER_BLOCK), coded.Runs(a.x2_level0_scale, OUTER_BLOCK)
    inner = coded.mx_runs_by_row(a.x1_level1_scale), coded.mx_runs_by_row(a.x2_level1_scale)
    x = coded.decoded_rows(a.x1, FP4, inner[0], outer[0])
    y = coded.product(x, coded.Matrix(a.x2.T, FP4, x.shape[1], (inner[1], outer[1])))
    return y if a.bias is None else y.add_(a.bias)
