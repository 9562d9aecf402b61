"""Attention and its caches."""

import copy
from typing import Any

from foothill.composite.attention import (
    caches,
    gathering,
    indexer,
    inference,
    merging,
    packed,
    paged,
    sparse,
    training,
)
from foothill.composite.by_name import Arguments
from foothill.core.errors import AclError
from foothill.npu.calls.overload import Overload
from foothill.npu.format_tags import Format, format_of

# Lengths, slots and block tables say which part of these a call touches.
_KEYS = "key", "value", "key_rope", "block_table"
_CACHES = "key_cache", "value_cache", "block_table"

Overload(
    "npu_fusion_attention(Tensor query, Tensor key, Tensor value, int head_num, str input_layout, "
    "Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None, float scale=1., "
    "float keep_prob=1., int pre_tockens=2147483647, int next_tockens=2147483647, "
    "int inner_precise=0, int[]? prefix=None, int[]? actual_seq_qlen=None, "
    "int[]? actual_seq_kvlen=None, int sparse_mode=0, bool gen_mask_parallel=True, "
    'bool sync=False, str softmax_layout="", Tensor? sink=None, Tensor? dropout_mask=None, '
    "int seed=0, int offset=0) -> (Tensor, Tensor, Tensor, Tensor, int, int, int)",
    training.fusion_attention,
    no_effect=("inner_precise", "gen_mask_parallel", "sync"),
)
Overload(
    "npu_fusion_attention_grad(Tensor query, Tensor key, Tensor value, Tensor dy, int head_num, "
    "str input_layout, *, Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None, "
    "Tensor? softmax_max=None, Tensor? softmax_sum=None, Tensor? softmax_in=None, "
    "Tensor? attention_in=None, float scale_value=1., float keep_prob=1., "
    "int pre_tockens=2147483647, int next_tockens=2147483647, int inner_precise=0, int seed=0, "
    "int offset=0, int numels=0, int[]? prefix=None, int[]? actual_seq_qlen=None, "
    "int[]? actual_seq_kvlen=None, int sparse_mode=0, bool gen_mask_parallel=True, "
    'bool sync=False, str softmax_layout="", Tensor? sink=None) '
    "-> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    training.fusion_attention_grad,
    no_effect=("inner_precise", "numels", "gen_mask_parallel", "sync"),
)

_INFERENCE_ARGUMENTS = (
    "Tensor query, Tensor key, Tensor value, *, Tensor? pse_shift=None, Tensor? atten_mask=None, "
    "SymInt[]? actual_seq_lengths=None, SymInt[]? actual_seq_lengths_kv=None, "
    "Tensor? dequant_scale1=None, Tensor? quant_scale1=None, Tensor? dequant_scale2=None, "
    "Tensor? quant_scale2=None, Tensor? quant_offset2=None, Tensor? antiquant_scale=None, "
    "Tensor? antiquant_offset=None, Tensor? key_antiquant_scale=None, "
    "Tensor? key_antiquant_offset=None, Tensor? value_antiquant_scale=None, "
    "Tensor? value_antiquant_offset=None, Tensor? block_table=None, "
    "Tensor? query_padding_size=None, Tensor? kv_padding_size=None, "
    "Tensor? key_shared_prefix=None, Tensor? value_shared_prefix=None, "
    "SymInt[]? actual_shared_prefix_len=None, Tensor? query_rope=None, Tensor? key_rope=None, "
    "Tensor? key_rope_antiquant_scale=None, int num_heads=1, float scale=1.0, "
    'int pre_tokens=2147483647, int next_tokens=2147483647, str input_layout="BSH", '
    "int num_key_value_heads=0, int sparse_mode=0, int inner_precise=0, int block_size=0, "
    "int antiquant_mode=0, int key_antiquant_mode=0, int value_antiquant_mode=0, "
    "bool softmax_lse_flag=False"
)

Overload(
    f"npu_fused_infer_attention_score({_INFERENCE_ARGUMENTS}) -> (Tensor, Tensor)",
    inference.fused_infer_attention_score,
    by_index=_KEYS,
    is_updatable=True,
    no_effect=("inner_precise",),
)
Overload(
    f"npu_fused_infer_attention_score.out({_INFERENCE_ARGUMENTS}, Tensor? workspace=None, "
    "Tensor(a!) attention_out, Tensor(b!) softmax_lse) -> (Tensor(a!), Tensor(b!))",
    inference.fused_infer_attention_score_out,
    by_index=_KEYS,
    is_updatable=True,
    no_effect=("inner_precise", "workspace"),
)
Overload(
    f"_npu_fused_infer_attention_score_get_max_workspace({_INFERENCE_ARGUMENTS}) -> Tensor",
    inference.fused_infer_attention_score_get_max_workspace,
    reads_no_values=True,
    no_effect=("inner_precise",),
)

_V2_ARGUMENTS = (
    "Tensor query, Tensor key, Tensor value, *, Tensor? query_rope=None, Tensor? key_rope=None, "
    "Tensor? pse_shift=None, Tensor? atten_mask=None, SymInt[]? actual_seq_qlen=None, "
    "SymInt[]? actual_seq_kvlen=None, Tensor? block_table=None, "
    "Tensor? dequant_scale_query=None, Tensor? dequant_scale_key=None, "
    "Tensor? dequant_offset_key=None, Tensor? dequant_scale_value=None, "
    "Tensor? dequant_offset_value=None, Tensor? dequant_scale_key_rope=None, "
    "Tensor? quant_scale_out=None, Tensor? quant_offset_out=None, Tensor? quant_scale_p=None, "
    "Tensor? learnable_sink=None, int num_query_heads=1, int num_key_value_heads=0, "
    "float softmax_scale=1.0, int pre_tokens=2147483647, int next_tokens=2147483647, "
    'str input_layout="BSH", int sparse_mode=0, int block_size=0, int query_quant_mode=0, '
    "int key_quant_mode=0, int value_quant_mode=0, int inner_precise=0, "
    "bool return_softmax_lse=False, int? query_dtype=None, int? key_dtype=None, "
    "int? value_dtype=None, int? query_rope_dtype=None, int? key_rope_dtype=None, "
    "int? key_shared_prefix_dtype=None, int? value_shared_prefix_dtype=None, "
    "int? dequant_scale_query_dtype=None, int? dequant_scale_key_dtype=None, "
    "int? dequant_scale_value_dtype=None, int? dequant_scale_key_rope_dtype=None, "
    "int? out_dtype=None"
)

Overload(
    f"npu_fused_infer_attention_score_v2({_V2_ARGUMENTS}) -> (Tensor, Tensor)",
    inference.fused_infer_attention_score_v2,
    by_index=_KEYS,
    is_updatable=True,
    no_effect=("inner_precise",),
)
Overload(
    f"npu_fused_infer_attention_score_v2.out({_V2_ARGUMENTS}, Tensor? workspace=None, "
    "Tensor(a!) attention_out, Tensor(b!) softmax_lse) -> (Tensor(a!), Tensor(b!))",
    inference.fused_infer_attention_score_v2_out,
    by_index=_KEYS,
    is_updatable=True,
    no_effect=("inner_precise", "workspace"),
)
Overload(
    f"_npu_fused_infer_attention_score_v2_get_max_workspace({_V2_ARGUMENTS}) -> Tensor",
    inference.fused_infer_attention_score_v2_get_max_workspace,
    reads_no_values=True,
    no_effect=("inner_precise",),
)

Overload(
    "npu_prompt_flash_attention(Tensor query, Tensor key, Tensor value, *, "
    "Tensor? padding_mask=None, Tensor? atten_mask=None, Tensor? pse_shift=None, "
    "int[]? actual_seq_lengths=None, Tensor? deq_scale1=None, Tensor? quant_scale1=None, "
    "Tensor? deq_scale2=None, Tensor? quant_scale2=None, Tensor? quant_offset2=None, "
    "int num_heads=1, float scale_value=1.0, int pre_tokens=2147483647, int next_tokens=0, "
    'str input_layout="BSH", int num_key_value_heads=0, int[]? actual_seq_lengths_kv=None, '
    "int sparse_mode=0) -> Tensor",
    inference.prompt_flash_attention,
)
Overload(
    "npu_lightning_indexer(Tensor query, Tensor key, Tensor weights, *, "
    "Tensor? actual_seq_lengths_query=None, Tensor? actual_seq_lengths_key=None, "
    'Tensor? block_table=None, str layout_query="BSND", str layout_key="BSND", '
    "int sparse_count=2048, int sparse_mode=3, int pre_tokens=9223372036854775807, "
    "int next_tokens=9223372036854775807, bool return_value=False) -> (Tensor, Tensor)",
    indexer.lightning_indexer,
    by_index=("key", "block_table"),
)
Overload(
    "npu_sparse_flash_attention(Tensor query, Tensor key, Tensor value, Tensor sparse_indices, "
    "float scale_value, *, Tensor? block_table=None, Tensor? actual_seq_lengths_query=None, "
    "Tensor? actual_seq_lengths_kv=None, Tensor? query_rope=None, Tensor? key_rope=None, "
    'int sparse_block_size=1, str layout_query="BSND", str layout_kv="BSND", int sparse_mode=3, '
    "int pre_tokens=9223372036854775807, int next_tokens=9223372036854775807, "
    "int attention_mode=0, bool return_softmax_lse=False, Tensor? sinks=None) -> (Tensor, "
    "Tensor, Tensor)",
    sparse.sparse_flash_attention,
    by_index=_KEYS,
)
Overload(
    "npu_attention_update(Tensor[] lse, Tensor[] local_out, int update_type) -> (Tensor, Tensor)",
    merging.attention_update,
)

_DECODE_ARGUMENTS = (
    "Tensor query, Tensor key_cache, Tensor value_cache, int num_kv_heads, int num_heads, "
    "float scale_value, Tensor block_table, Tensor context_lens, Tensor(a!) out"
)


Overload(
    f"_npu_paged_attention({_DECODE_ARGUMENTS}, *,Tensor? workspace=None) -> ()",
    paged.paged_attention,
    by_index=_CACHES,
    is_updatable=True,
    on_host=("context_lens",),
    no_effect=("workspace",),
    namespace="atb",
)
Overload(
    f"_npu_paged_attention_get_workspace({_DECODE_ARGUMENTS.replace('(a!)', '')}) -> Tensor",
    paged.paged_attention_get_workspace,
    reads_no_values=True,
    on_host=("context_lens",),
    namespace="atb",
)
Overload(
    "_npu_flash_attention_qlens(Tensor query, Tensor key_cache, Tensor value_cache, "
    "Tensor block_table, Tensor mask, Tensor seq_len, Tensor context_lens, int num_kv_heads, "
    "int num_heads, float scale_value, Tensor(a!) out) -> ()",
    paged.flash_attention_qlens,
    by_index=_CACHES,
    on_host=("seq_len", "context_lens"),
    namespace="atb",
)
Overload(
    "_npu_paged_attention_mla(Tensor query, Tensor key_cache, int num_kv_heads, int num_heads, "
    "float scale_value, Tensor block_table, Tensor context_lens, int mla_vheadsize, "
    "Tensor(a!) out) -> ()",
    paged.paged_attention_mla,
    by_index=_CACHES,
    on_host=("context_lens",),
    namespace="atb",
)
Overload(
    "_npu_flash_attention_unpad(Tensor query, Tensor key, Tensor value, Tensor seq_len, "
    "float scale_value, int num_heads, int num_kv_heads, Tensor(a!) out) -> ()",
    packed.flash_attention_unpad,
    on_host=("seq_len",),
    namespace="atb",
)

_RING_ARGUMENTS = (
    "Tensor q_nope, Tensor q_rope, Tensor k_nope, Tensor k_rope, Tensor value, Tensor mask, "
    "Tensor seqlen, int head_num, int kv_head_num, *, Tensor? pre_out=None, "
    "Tensor? prev_lse=None, float qk_scale=1, str? kernel_type=None, str? mask_type=None, "
    "str? input_layout=None, str? calc_type=None"
)

Overload(
    f"npu_ring_mla({_RING_ARGUMENTS}) -> (Tensor, Tensor)",
    packed.ring_mla,
    on_host=("seqlen",),
    no_effect=("kernel_type",),
    namespace="atb",
)
Overload(
    f"npu_ring_mla.out({_RING_ARGUMENTS}, Tensor(a!) output, Tensor(b!) softmax_lse) "
    "-> (Tensor(a!), Tensor(b!))",
    packed.ring_mla_out,
    on_host=("seqlen",),
    no_effect=("kernel_type",),
    namespace="atb",
)


class _Gather(Overload):
    def run(self, arguments: Arguments) -> Any:
        """Chooses the formula at the launch, since a graph's replay sees no formats."""
        self.check(arguments)
        is_nz = {
            format_of(arguments[name]) == Format.FRACTAL_NZ for name in ("key_cache", "value_cache")
        }
        if len(is_nz) > 1:
            raise AclError("only one of key_cache and value_cache has the format FRACTAL_NZ")
        chosen = copy.copy(self)
        if is_nz.pop():
            chosen.composite = gathering.gather_nz_kv_cache
        return Overload.run(chosen, arguments)


_Gather(
    "npu_gather_pa_kv_cache(Tensor key_cache, Tensor value_cache, Tensor block_tables, "
    "Tensor seq_lens, Tensor(a!) key, Tensor(b!) value, *, Tensor? seq_offset=None, "
    "bool is_seq_lens_cumsum=False) -> ()",
    gathering.gather_pa_kv_cache,
    by_index=("key_cache", "value_cache", "block_tables"),
)
Overload(
    "npu_scatter_pa_kv_cache(Tensor key, Tensor value, Tensor(a!) key_cache, "
    "Tensor(b!) value_cache, Tensor slot_mapping, *, Tensor? compress_lens=None, "
    "Tensor? compress_seq_offsets=None, Tensor? seq_lens=None, str? cache_mode='PA_NZ') -> ()",
    caches.scatter_pa_kv_cache,
    by_index=_CACHES,
)
Overload(
    "_npu_reshape_and_cache(Tensor key, Tensor value, Tensor(a!) key_cache, "
    "Tensor(b!) value_cache, Tensor slot_indices) -> ()",
    caches.reshape_and_cache,
    by_index=_CACHES,
    namespace="atb",
)
Overload(
    "npu_scatter_nd_update_(Tensor(a!) self, Tensor indices, Tensor updates) -> Tensor(a!)",
    caches.scatter_nd_update_,
    by_index=("self",),
)
