"""Rows that a device leaves unwritten, such as those past the last group of experts.

They are zeros unless poison is asked for. Right programs multiply such rows by a weight of zero,
and whether a device then gives NaN is not known.
"""

import os

import torch
from torch import Tensor

from foothill.core.errors import AclError, describe

_VARIABLE = "FOOTHILL_POISON_UNDEFINED"


def fill(rows: Tensor) -> None:
    if not rows.numel():
        return
    if (wanted := os.environ.get(_VARIABLE, "").strip() or "0") not in ("0", "1"):
        raise AclError(f"{_VARIABLE} is {describe(wanted)}; it must be 0 or 1")
    poison = torch.nan if rows.is_floating_point() else torch.iinfo(rows.dtype).max
    rows.fill_(poison if wanted == "1" else 0)


def padded(tensor: Tensor, rows: int) -> Tensor:
    """Appends such rows, until there are `rows` in all."""
    if len(tensor) == rows:
        return tensor
    whole = tensor.new_empty(rows, *tensor.shape[1:])
    whole[: len(tensor)] = tensor
    fill(whole[len(tensor) :])
    return whole
