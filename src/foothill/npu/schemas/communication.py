"""Calls that communicate."""

from foothill.composite.communication import experts, products
from foothill.npu.calls.overload import Overload

Overload(
    "npu_mm_reduce_scatter_base(Tensor self, Tensor x2, str hcom, int world_size, *, "
    "str reduce_op='sum', Tensor? bias=None, Tensor? x1_scale=None, Tensor? x2_scale=None, "
    "int comm_turn=0, ScalarType? output_dtype=None, str? comm_mode=None) -> Tensor",
    products.mm_reduce_scatter,
    no_effect=("comm_mode",),
)
Overload(
    "npu_all_gather_base_mm(Tensor self, Tensor x2, str hcom, int world_size, *, "
    "Tensor? bias=None, Tensor? x1_scale=None, Tensor? x2_scale=None, int gather_index=0, "
    "bool gather_output=True, int comm_turn=0, ScalarType? output_dtype=None, "
    "str? comm_mode=None) -> (Tensor, Tensor)",
    products.all_gather_mm,
    no_effect=("comm_mode",),
)

# Without tensor parallelism or ranks for shared experts, the first two describe nothing.
_NO_EFFECT_ON_ROUTES = ("group_tp", "shared_expert_num", "comm_alg")

Overload(
    "npu_moe_distribute_dispatch_v2(Tensor x, Tensor expert_ids, str group_ep, int ep_world_size, "
    "int ep_rank_id, int moe_expert_num, *, Tensor? scales=None, Tensor? x_active_mask=None, "
    "Tensor? expert_scales=None, Tensor? elastic_info=None, Tensor? performance_info=None, "
    'str group_tp="", int tp_world_size=0, int tp_rank_id=0, int expert_shard_type=0, '
    "int shared_expert_num=1, int shared_expert_rank_num=0, int quant_mode=0, int global_bs=0, "
    'int expert_token_nums_type=1, str comm_alg="", int zero_expert_num=0, int copy_expert_num=0, '
    "int const_expert_num=0, int? y_dtype=None, int? x_dtype=None, int? scales_dtype=None) "
    "-> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
    experts.dispatch,
    no_effect=_NO_EFFECT_ON_ROUTES,
)
Overload(
    "npu_moe_distribute_combine_v2(Tensor expand_x, Tensor expert_ids, "
    "Tensor assist_info_for_combine, Tensor ep_send_counts, Tensor expert_scales, str group_ep, "
    "int ep_world_size, int ep_rank_id, int moe_expert_num, *, Tensor? tp_send_counts=None, "
    "Tensor? x_active_mask=None, Tensor? expand_scales=None, Tensor? shared_expert_x=None, "
    "Tensor? elastic_info=None, Tensor? ori_x=None, Tensor? const_expert_alpha_1=None, "
    "Tensor? const_expert_alpha_2=None, Tensor? const_expert_v=None, "
    'Tensor? performance_info=None, str group_tp="", int tp_world_size=0, int tp_rank_id=0, '
    "int expert_shard_type=0, int shared_expert_num=1, int shared_expert_rank_num=0, "
    'int global_bs=0, int comm_quant_mode=0, str comm_alg="", int zero_expert_num=0, '
    "int copy_expert_num=0, int const_expert_num=0) -> Tensor",
    experts.combine,
    by_index=("expand_x",),
    no_effect=(*_NO_EFFECT_ON_ROUTES, "comm_quant_mode", "tp_send_counts", "expand_scales"),
)
