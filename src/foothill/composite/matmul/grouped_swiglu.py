"""An expert's first product, its gate, and the quantisation for its second product."""

import re
from typing import Any, NamedTuple

import torch
from torch import Tensor

from foothill import ops
from foothill.composite import limits, mx, quantization, rules, type_numbers, undefined
from foothill.composite.declaration import composite
from foothill.composite.matmul import coded, coded_limits, grouped
from foothill.composite.matmul.coded_limits import Operands
from foothill.composite.matmul.grouped_coded import ElementTypes
from foothill.composite.matmul.grouped_rules import COUNTS, ENDS, ROWS, Grouped, check_list
from foothill.composite.rules import TensorMeta
from foothill.composite.type_numbers import FP4, INT4
from foothill.core.dtypes import INT8
from foothill.core.errors import AclError

# The values of dequant_mode and quant_mode.
_BY_COLUMN_OR_ROW, _BY_RUN, _MX = 0, 1, 2
# What npu_grouped_matmul calls the arguments that it shares.
_RENAMED = {
    "x[0]": "x",
    "per_token_scale[0]": "x_scale",
    "per_token_scale": "x_scale",
    "antiquant_scale": "weight_scale",
    "scale": "weight_scale",
    "bias": "weight_assist_matrix",
}


class _Arguments(NamedTuple):
    x: Tensor
    weight: list[Tensor]
    weight_scale: list[Tensor]
    x_scale: Tensor
    group_list: Tensor
    smooth_scale: Tensor | None
    weight_assist_matrix: list[Tensor] | None
    dequant_mode: int | None
    quant_mode: int | None
    quant_dtype: int | None
    group_list_type: int | None
    x_dtype: int | None
    weight_dtype: int | None
    weight_scale_dtype: int | None
    x_scale_dtype: int | None

    @property
    def kinds(self) -> tuple[str, str]:
        return (
            coded.element_type("x", self.x, self.x_dtype),
            coded.element_type("weight", self.weight[0], self.weight_dtype),
        )

    @property
    def code_type(self) -> str:
        accepted = mx.TYPES if self.quant_mode == _MX else (INT8, *coded.FP8)
        given = 1 if self.quant_dtype is None else self.quant_dtype
        return type_numbers.read("quant_dtype", given, accepted)

    @property
    def types(self) -> ElementTypes:
        return ElementTypes(
            self.x_dtype, self.weight_dtype, self.weight_scale_dtype, self.x_scale_dtype
        )

    def product(self) -> Grouped:
        """The same product, as npu_grouped_matmul takes it."""
        weight, (x_kind, kind) = self.weight[0], self.kinds
        if weight.ndim == 5:
            depth, count = coded.depth_of(self.x, x_kind), coded.values_per_element(weight, kind)
            width = self.weight_scale[0].shape[-2 if self.dequant_mode == _MX else -1]
            if weight.shape[1:].numel() * count != depth * width or width % count:
                raise AclError(
                    f"weight[0] has shape {tuple(weight.shape)}; each expert must hold "
                    f"{depth} by {width} values"
                )
            weight = weight.reshape(weight.shape[0], depth, width // count)
        fields: dict[str, Any] = dict.fromkeys(Grouped._fields)
        fields["antiquant_scale" if kind == FP4 and x_kind != FP4 else "scale"] = self.weight_scale
        return Grouped(**fields)._replace(
            x=[self.x],
            weight=[weight],
            bias=self.weight_assist_matrix,
            per_token_scale=[self.x_scale],
            group_list=self.group_list,
            split_item=2,
            group_type=ROWS,
            group_list_type=self.group_list_type,
            output_dtype=torch.float32,
        )


def _product_rule(a: _Arguments) -> TensorMeta:
    """npu_grouped_matmul's rule, whose refusals are given this call's names."""
    try:
        return grouped.rule_for_any_weight(a.product(), a.types)[0]
    except AclError as refusal:
        words = str(refusal)
        for theirs, ours in _RENAMED.items():
            words = re.sub(rf"\b{re.escape(theirs)}", ours, words)
        raise AclError(words, refusal.code) from None


def _rule(a: _Arguments) -> tuple[TensorMeta, TensorMeta]:
    rules.shape("x", a.x, (None, None))
    for name in ("weight", "weight_scale"):
        if len(getattr(a, name)) != 1:
            raise AclError(f"{name} has {len(getattr(a, name))} tensors; it must have 1")
    rules.rank("weight_scale[0]", a.weight_scale[0], 2)
    if a.weight[0].ndim != 5:
        check_list("weight", a.weight, [(None, None, None)])
    coded.check_element_type("x", a.kinds[0], (INT8, INT4, FP4, *coded.FP8))
    rules.choice("group_list_type", a.group_list_type or 0, (ENDS, COUNTS))
    rules.choice("quant_mode", a.quant_mode or 0, (_BY_COLUMN_OR_ROW, _MX))
    if a.kinds != (INT8, INT4):
        rules.absent(
            "unless x is int8 and weight is int4",
            weight_assist_matrix=a.weight_assist_matrix or None,
        )
    (rows, width), _ = _product_rule(a)
    scale = a.weight_scale[0]
    mode = _MX if coded.is_mx_scale(scale) else _BY_RUN if scale.ndim == 3 else _BY_COLUMN_OR_ROW
    has_one_run = mode == _BY_RUN and scale.shape[1] == 1
    rules.choice(
        "for this weight_scale, dequant_mode",
        a.dequant_mode or 0,
        (0, 1) if has_one_run else (mode,),
    )
    if width % 2:
        raise AclError(f"weight has {width} columns; that must be even")
    if a.kinds == (INT4, INT4):
        rules.floats(smooth_scale=a.smooth_scale)
        rules.shape("smooth_scale", a.smooth_scale, (scale.shape[0], width // 2), scale.shape[:1])
    else:
        rules.absent("unless x and weight are int4", smooth_scale=a.smooth_scale)
    if a.quant_mode == _MX:
        return mx.rule("the result", (rows, width // 2), a.code_type)
    return quantization.codes_like("the result", (rows, width // 2), a.code_type), TensorMeta(
        (rows,), torch.float32
    )


def _has_float_codes(a: _Arguments) -> bool:
    return a.kinds[0] not in (INT8, INT4) or a.code_type != INT8


def _operands(a: _Arguments) -> Operands:
    return Operands(a.x, a.kinds[0], a.product().weight[0], a.kinds[1])


def _width_fits(a: _Arguments) -> bool:
    return a.quant_mode != _MX or _product_rule(a).shape[1] % 128 == 0


@composite(
    rule=_rule,
    limits=[
        limits.only_on("950", "an x or a quant_dtype of 8-bit floats or FP4", _has_float_codes),
        limits.types("group_list", torch.int64).on(*limits.PRODUCTS, "950"),
        limits.every("group_list", "have at most 1024 entries", lambda x: x.shape[0] <= 1024).on(
            *limits.PRODUCTS, "950"
        ),
        limits.needs("with quant_mode 2, weight's N must be a multiple of 128", _width_fits).on(
            "950"
        ),
        coded_limits.packing(_operands),
    ],
)
def grouped_matmul_swiglu_quant_v2(a: _Arguments) -> tuple[Tensor, Tensor]:
    """c = npu_grouped_matmul(x, weight), scaled;  s = silu(first half of c) * its second half.

    Then s, which has not been rounded, is quantised by rows or in MX blocks.

    Args:
        x, weight, weight_scale, x_scale: in any quantised form of npu_grouped_matmul, or with both
            x and weight in int4. Each list has one tensor. weight may have five dimensions, and is
            then reshaped to (E, K, N).
        weight_assist_matrix: what npu_grouped_matmul calls the bias of W4A8.
        smooth_scale: for an int4 x. It multiplies s, and is (E, N / 2) or (E,).
        dequant_mode: 0 for a scale for each column, 1 for runs of rows, and 2 for MX scales.
        quant_mode: 0 ends as npu_dynamic_quant does, and 2 as npu_dynamic_mx_quant.

    Returns:
        y: (M, N / 2), in `quant_dtype`. Rows past the last group are zeros.
        scale: float32 (M,), or MX scales.

    Readings:
        With an int4 x, the result is still int8.

    Outside check:
        Tested, for shapes only.
    """
    product = a.product()
    counts = [count for _, count in product.runs(len(a.x))]
    s = ops.swiglu.swiglu(grouped.multiply_groups(product, a.types)[0][: sum(counts)])
    if a.smooth_scale is not None:
        s *= quantization.by_group(a.smooth_scale.reshape(len(counts), -1), counts)
    quantize = mx.quantized if a.quant_mode == _MX else quantization.quantized_rows
    codes, scales = quantize(s, a.code_type)
    return undefined.padded(codes, len(a.x)), undefined.padded(scales, len(a.x))
