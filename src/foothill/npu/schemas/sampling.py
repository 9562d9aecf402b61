"""Sampling."""

from foothill.composite import sampling
from foothill.npu.calls.overload import Overload

Overload(
    "npu_top_k_top_p(Tensor logits, Tensor? p=None, Tensor? k=None) -> Tensor", sampling.top_k_top_p
)
