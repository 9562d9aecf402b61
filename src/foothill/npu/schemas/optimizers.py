"""Optimisers."""

from foothill.composite import optimizers
from foothill.npu.calls.overload import Overload

_ADAM_W = (
    "Scalar beta1_power, Scalar beta2_power, Scalar lr, Scalar weight_decay, Scalar beta1, "
    "Scalar beta2, Scalar epsilon, Tensor grad, Tensor? max_grad_norm, bool? amsgrad, "
    "bool? maximize"
)
_ADAM = (
    "Scalar beta1_power, Scalar beta2_power, Scalar lr, Scalar beta1, Scalar beta2, "
    "Scalar epsilon, Tensor grad, bool? use_locking, bool? use_nesterov"
)
_OUT = "*, Tensor(a!) var, Tensor(b!) m, Tensor(c!) v) -> (Tensor(a!), Tensor(b!), Tensor(c!))"

# The overload that works comes first, since the manual describes the first.
Overload(f"npu_apply_adam_w.out({_ADAM_W}, {_OUT}", optimizers.apply_adam_w)
Overload(
    f"npu_apply_adam_w({_ADAM_W}) -> (Tensor, Tensor, Tensor)", optimizers.apply_adam_w_without_out
)
Overload(f"npu_apply_adam.out({_ADAM}, {_OUT}", optimizers.apply_adam, no_effect=("use_locking",))
Overload(
    f"npu_apply_adam({_ADAM}) -> (Tensor, Tensor, Tensor)",
    optimizers.apply_adam_without_out,
    no_effect=("use_locking",),
)
