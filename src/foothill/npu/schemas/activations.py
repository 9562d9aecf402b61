"""Activations."""

from foothill.composite import activations
from foothill.npu.calls.overload import Overload

Overload("npu_swiglu(Tensor self, int dim=-1) -> Tensor", activations.swiglu)
Overload("npu_fast_gelu(Tensor self) -> Tensor", activations.fast_gelu)
Overload(
    "npu_geglu(Tensor self, int dim=-1, int approximate=1, bool activate_left=False) "
    "-> (Tensor, Tensor)",
    activations.geglu,
)
