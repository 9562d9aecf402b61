"""Rotary embedding."""

from foothill.composite import rotary, rotary_by_position, rotary_latent
from foothill.npu.calls.overload import Overload

Overload(
    "npu_rotary_mul(Tensor self, Tensor r1, Tensor r2, str rotary_mode='half', "
    "Tensor? rotate=None) -> Tensor",
    rotary.rotary_mul,
)
Overload(
    "npu_apply_rotary_pos_emb(Tensor query, Tensor key, Tensor cos, Tensor sin, str layout='BSND', "
    "str rotary_mode='half') -> (Tensor, Tensor)",
    rotary.apply_rotary_pos_emb,
    also_writes=("query", "key"),
)
Overload(
    "npu_mrope(Tensor positions, Tensor query, Tensor key, Tensor cos_sin_cache, int head_size, *, "
    "int[]? mrope_section=None, str? rotary_mode='half', str? cache_mode='default') "
    "-> (Tensor, Tensor)",
    rotary_by_position.mrope,
    by_index=("cos_sin_cache",),
)
Overload(
    "_npu_rotary_embedding(Tensor positions, Tensor(a!) query, Tensor(b!) key, int head_size, "
    "Tensor cos_sin_cache, bool is_neox_style) -> ()",
    rotary_by_position.rotary_embedding,
    by_index=("cos_sin_cache",),
    namespace="atb",
)
Overload(
    "npu_interleave_rope(Tensor x, Tensor cos, Tensor sin) -> Tensor", rotary_latent.interleave_rope
)
Overload(
    "npu_kv_rmsnorm_rope_cache(Tensor kv, Tensor gamma, Tensor cos, Tensor sin, Tensor index, "
    "Tensor k_cache, Tensor ckv_cache, *, Tensor? k_rope_scale=None, Tensor? c_kv_scale=None, "
    "Tensor? k_rope_offset=None, Tensor? c_kv_offset=None, Tensor? v=None, float epsilon=1e-5, "
    "str cache_mode='Norm', bool is_output_kv=False) -> (Tensor, Tensor, Tensor, Tensor)",
    rotary_latent.kv_rmsnorm_rope_cache,
    also_writes=("k_cache", "ckv_cache"),
    by_index=("k_cache", "ckv_cache"),
)
