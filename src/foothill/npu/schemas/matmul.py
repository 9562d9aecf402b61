"""Matrix products."""

import torch
from torch import Tensor

from foothill.composite import limits
from foothill.composite.matmul import (
    grouped,
    grouped_swiglu,
    quantized,
    transposed,
    weight_quantized,
)
from foothill.npu.calls.overload import Overload
from foothill.npu.format_tags import Format, format_of, is_nz


def _fills_its_tiles(weight: Tensor) -> bool:
    """What a transposed int8 weight needs is not known, so it passes if either reading does."""
    if weight.ndim != 3 or format_of(weight) != Format.FRACTAL_NZ:
        return True
    _, depth, width = weight.shape
    if weight.dtype != torch.int8:
        return weight.itemsize != 2 or depth % 16 == width % 16 == 0
    is_transposed = not weight.is_contiguous()
    return depth % 16 == width % 32 == 0 or (is_transposed and depth % 32 == width % 16 == 0)


_WHOLE_TILES = limits.needs(
    "an NZ weight's K and N must be multiples of 16, and in int8 N must be one of 32",
    lambda weight: all(map(_fills_its_tiles, weight)),
    "sglang#21209",
).on("a2")
# The groups decide which rows and which experts are read.
_BY_GROUP = "x", "weight", "bias", "scale", "antiquant_scale", "antiquant_offset", "per_token_scale"

Overload(
    "npu_quant_matmul(Tensor x1, Tensor x2, Tensor scale, *, Tensor? offset=None, "
    "Tensor? pertoken_scale=None, Tensor? bias=None, int? output_dtype=None, int? x1_dtype=None, "
    "int? x2_dtype=None, int? pertoken_scale_dtype=None, int? scale_dtype=None, "
    "int[]? group_sizes=None, Tensor? y_scale=None) -> Tensor",
    quantized.quant_matmul,
)
Overload(
    "npu_trans_quant_param(Tensor scale, Tensor? offset=None, int? round_mode=0) -> Tensor",
    quantized.trans_quant_param,
)

_GROUPED_ARGUMENTS = (
    "(Tensor[] x, Tensor[] weight, *, Tensor[]? bias=None, Tensor[]? scale=None, "
    "Tensor[]? offset=None, Tensor[]? antiquant_scale=None, Tensor[]? antiquant_offset=None, "
    "Tensor[]? per_token_scale=None, {group_list}? group_list=None, "
    "Tensor[]? activation_input=None, Tensor[]? activation_quant_scale=None, "
    "Tensor[]? activation_quant_offset=None, int? split_item=0, int? group_type=None, "
    "int? group_list_type=0, int? act_type=0, "
)

Overload(
    f"npu_grouped_matmul{_GROUPED_ARGUMENTS.format(group_list='Tensor')}int[]? tuning_config=None, "
    "int? output_dtype=None, int? x_dtype=None, int? weight_dtype=None, int? scale_dtype=None, "
    "int? per_token_scale_dtype=None) -> Tensor[]",
    grouped.grouped_matmul,
    by_index=_BY_GROUP,
    limits=[_WHOLE_TILES],
    no_effect=("tuning_config",),
)
Overload(
    f"npu_grouped_matmul.List{_GROUPED_ARGUMENTS.format(group_list='int[]')}"
    "ScalarType? output_dtype=None) -> Tensor[]",
    grouped.grouped_matmul_by_list,
    by_index=_BY_GROUP,
    limits=[_WHOLE_TILES],
)
Overload(
    "npu_grouped_matmul_swiglu_quant_v2(Tensor x, Tensor[] weight, Tensor[] weight_scale, "
    "Tensor x_scale, Tensor group_list, *, Tensor? smooth_scale=None, "
    "Tensor[]? weight_assist_matrix=None, Tensor? bias=None, int? dequant_mode=0, "
    "int? dequant_dtype=0, int? quant_mode=0, int? quant_dtype=1, int? group_list_type=0, "
    "int[]? tuning_config=None, int? x_dtype=None, int? weight_dtype=None, "
    "int? weight_scale_dtype=None, int? x_scale_dtype=None) -> (Tensor, Tensor)",
    grouped_swiglu.grouped_matmul_swiglu_quant_v2,
    by_index=("x", "weight", "weight_scale", "x_scale", "smooth_scale", "weight_assist_matrix"),
    limits=[
        limits.needs(
            "an int8 weight must be in the format FRACTAL_NZ",
            lambda weight: weight[0].dtype != torch.int8 or is_nz(weight[0]),
        )
    ],
    no_effect=("dequant_dtype", "tuning_config"),
)
Overload(
    "npu_weight_quant_batchmatmul(Tensor x, Tensor weight, Tensor antiquant_scale, "
    "Tensor? antiquant_offset=None, Tensor? quant_scale=None, Tensor? quant_offset=None, "
    "Tensor? bias=None, int antiquant_group_size=0, int inner_precise=0, "
    "int? weight_dtype=None) -> Tensor",
    weight_quantized.weight_quant_batchmatmul,
    no_effect=("inner_precise",),
)
Overload(
    "npu_dual_level_quant_matmul(Tensor x1, Tensor x2, Tensor x1_level0_scale, "
    "Tensor x2_level0_scale, Tensor x1_level1_scale, Tensor x2_level1_scale, *, "
    "Tensor? bias=None, int output_dtype=15) -> Tensor",
    weight_quantized.dual_level_quant_matmul,
    limits=[limits.every("x2", "be in the format FRACTAL_NZ", is_nz).on("950")],
)
Overload(
    "npu_transpose_batchmatmul(Tensor input, Tensor weight, *, Tensor? bias=None, "
    "Tensor? scale=None, int[]? perm_x1=None, int[]? perm_x2=None, int[]? perm_y=None, "
    "int? batch_split_factor=1) -> Tensor",
    transposed.transpose_batchmatmul,
)
Overload(
    "npu_transpose_quant_batchmatmul(Tensor x1, Tensor x2, int dtype, *, Tensor? bias=None, "
    "Tensor? x1_scale=None, Tensor? x2_scale=None, int[]? group_sizes=None, int[]? perm_x1=None, "
    "int[]? perm_x2=None, int[]? perm_y=None, int? batch_split_factor=1, int? x1_dtype=None, "
    "int? x2_dtype=None) -> Tensor",
    transposed.transpose_quant_batchmatmul,
)
Overload(
    "_npu_matmul_add_fp32(Tensor x, Tensor weight, Tensor(a!) C) -> ()",
    transposed.matmul_add_fp32,
    namespace="atb",
)
