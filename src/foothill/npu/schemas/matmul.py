"""Matrix products."""

from foothill.composite.matmul import grouped, quantized
from foothill.npu.calls.overload import Overload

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
    no_effect=("tuning_config",),
)
Overload(
    f"npu_grouped_matmul.List{_GROUPED_ARGUMENTS.format(group_list='int[]')}"
    "ScalarType? output_dtype=None) -> Tensor[]",
    grouped.grouped_matmul_by_list,
)
