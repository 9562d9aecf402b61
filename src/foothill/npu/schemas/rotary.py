"""Rotary embedding."""

from foothill.composite import rotary
from foothill.npu.calls.overload import Overload

Overload(
    "npu_rotary_mul(Tensor self, Tensor r1, Tensor r2, str rotary_mode='half', "
    "Tensor? rotate=None) -> Tensor",
    rotary.rotary_mul,
)
Overload(
    "npu_mrope(Tensor positions, Tensor query, Tensor key, Tensor cos_sin_cache, int head_size, *, "
    "int[]? mrope_section=None, str? rotary_mode='half', str? cache_mode='default') "
    "-> (Tensor, Tensor)",
    rotary.mrope,
    by_index=("cos_sin_cache",),
)
