"""The loss."""

from foothill.composite import loss
from foothill.npu.calls.overload import Overload

Overload(
    "npu_cross_entropy_loss(Tensor input, Tensor target, Tensor? weight=None, "
    "str reduction='mean', int ignore_index=-100, float label_smoothing=0.0, "
    "float lse_square_scale_for_zloss=0.0, bool return_zloss=False) "
    "-> (Tensor, Tensor, Tensor, Tensor)",
    loss.cross_entropy_loss,
)
