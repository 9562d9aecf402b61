"""Linear attention."""

from foothill.composite import recurrent
from foothill.npu.calls.overload import Overload

Overload(
    "npu_chunk_gated_delta_rule(Tensor query, Tensor key, Tensor value, *, Tensor? beta=None, "
    "Tensor? initial_state=None, Tensor? actual_seq_lengths=None, float? scale=None, "
    "Tensor? g=None) -> (Tensor, Tensor)",
    recurrent.chunk_gated_delta_rule,
)
