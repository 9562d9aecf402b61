"""The few operators for which the CPU has no kernel, or one that would be wrong on the device."""

import torch
from torch import Tensor

from foothill.npu.device import native


def _native_dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    """The CPU's kernel takes no generator, so it would draw on the CPU's."""
    if train is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = torch.empty_like(x, dtype=torch.bool).bernoulli_(1 - p)
    return x.mul(kept).mul_(0.0 if p == 1 else 1 / (1 - p)), kept


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


def _lstm_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    cell: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The last result is a workspace for a fused backward, which autograd does not need."""
    gates = _biased(input_gates, input_bias) + _biased(hidden_gates, hidden_bias)
    admit, forget, candidate, output = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return output.sigmoid() * cell.tanh(), cell, cell.new_empty(0)


def _gru_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    hidden: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    input_reset, input_update, input_new = _biased(input_gates, input_bias).chunk(3, 1)
    hidden_reset, hidden_update, hidden_new = _biased(hidden_gates, hidden_bias).chunk(3, 1)
    reset = (input_reset + hidden_reset).sigmoid()
    update = (input_update + hidden_update).sigmoid()
    new = (input_new + reset * hidden_new).tanh()
    return new + update * (hidden - new), hidden.new_empty(0)


def _is_left_aligned(x: Tensor, mask: Tensor) -> bool:
    """Otherwise TransformerEncoder would make a nested tensor, which the device lacks."""
    return False


def register() -> None:
    aten = native.library_for("aten")
    for name, kernel in {
        "native_dropout": _native_dropout,
        "_nested_tensor_from_mask_left_aligned": _is_left_aligned,
        "_lazy_clone": torch.clone,  # copy-on-write storage works only with plain allocators
    }.items():
        aten.impl(name, kernel, "PrivateUse1")
    # Above autograd too, so that it differentiates their steps.
    for key in ("PrivateUse1", "AutogradPrivateUse1"):
        aten.impl("_thnn_fused_lstm_cell", _lstm_cell, key)
        aten.impl("_thnn_fused_gru_cell", _gru_cell, key)
