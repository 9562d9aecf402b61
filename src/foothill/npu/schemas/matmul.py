"""Matrix products."""

import torch
from torch import Tensor

from foothill.composite import limits
from foothill.composite.matmul import grouped, quantized
from foothill.npu.calls.overload import Overload
from foothill.npu.format_tags import Format, format_of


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
