"""Rows that a device leaves unwritten, such as those past the last group of experts.

They are zeros unless poison is asked for. Right programs multiply such rows by a weight of zero,
and whether a device then gives NaN is not known.
"""

import torch
from torch import Tensor

from foothill.core import environment


def fill(rows: Tensor) -> None:
    if not rows.numel():
        return
    poison = torch.nan if rows.is_floating_point() else torch.iinfo(rows.dtype).max
    rows.fill_(poison if environment.is_on("FOOTHILL_POISON_UNDEFINED", default=False) else 0)


def padded(tensor: Tensor, rows: int) -> Tensor:
    """Appends such rows, until there are `rows` in all."""
    if len(tensor) == rows:
        return tensor
    whole = tensor.new_empty(rows, *tensor.shape[1:])
    whole[: len(tensor)] = tensor
    fill(whole[len(tensor) :])
    return whole
