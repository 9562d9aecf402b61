"""Activations."""

from foothill.composite import activations, softmax
from foothill.npu.calls.overload import Overload

Overload("npu_swiglu(Tensor self, int dim=-1) -> Tensor", activations.swiglu)
Overload(
    "npu_swiglu_backward(Tensor grad_output, Tensor self, int dim=-1) -> Tensor",
    activations.swiglu_backward,
)
Overload(
    "npu_clipped_swiglu(Tensor x, *, Tensor? group_index=None, int dim=-1, float alpha=1.702, "
    "float limit=7.0, float bias=1.0, bool interleaved=True) -> Tensor",
    activations.clipped_swiglu,
)
Overload("npu_gelu(Tensor self, *, str approximate='none') -> Tensor", activations.gelu)
Overload("npu_fast_gelu(Tensor self) -> Tensor", activations.fast_gelu)
Overload(
    "npu_geglu(Tensor self, int dim=-1, int approximate=1, bool activate_left=False) "
    "-> (Tensor, Tensor)",
    activations.geglu,
)
Overload(
    "npu_scaled_masked_softmax(Tensor x, Tensor mask, Scalar scale=1, bool fixed_triu_mask=False) "
    "-> Tensor",
    softmax.scaled_masked_softmax,
)
