"""The runtime's memory as PyTorch tensors, for a composite to compute on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from foothill.acl.datatypes import DTYPES
from foothill.composite import any_type
from foothill.core import checks, tensor
from foothill.core.dtypes import HIFLOAT8, INT4_PAIRS, MOST_AXES
from foothill.core.errors import AclError
from foothill.core.tensor import Spec, View
from foothill.core.tensor.pytorch import STORAGE

# PyTorch would take HiFloat8 codes for uint8.
_READABLE = [name for name in DTYPES.values() if name != HIFLOAT8]


def check_readable(spec: Spec, may_be_int4: bool = False) -> None:
    checks.dtype_in(spec, _READABLE + [INT4_PAIRS] * may_be_int4)
    checks.rank_in(spec, 0, MOST_AXES)
    if spec.device != "cpu" and not spec.is_virtual:
        raise AclError(f"{spec.name} is on {spec.device}; here it must be in the host's memory")


def on_meta(spec: Spec) -> Tensor:
    """A tensor with no memory, for a rule or a limit to read."""
    strides = [abs(stride) // spec.itemsize for stride in spec.strides]
    return torch.empty_strided(spec.shape, strides, dtype=STORAGE[spec.dtype], device="meta")


def _bits(view: View) -> NDArray[Any]:
    return view.numpy().view(f"i{view.spec.itemsize}")


def read(view: View) -> Tensor:
    """The same memory, or a copy if the view is reversed or misaligned, which no tensor can be."""
    bits = _bits(view)
    if not bits.flags.aligned or any(step < 0 or step % bits.itemsize for step in bits.strides):
        bits = bits.copy()
    return torch.from_numpy(bits).view(STORAGE[view.spec.dtype])


def write(results: Sequence[tuple[View, Tensor]]) -> None:
    """Copies each result to its view, in order."""
    targets, sources = [_bits(view) for view, _ in results], []
    for index, (view, result) in enumerate(results):
        bits = any_type.bits(result).numpy().reshape(view.spec.shape)
        # A formula may return one of its inputs, whose memory an earlier output may overwrite.
        is_at_risk = any(np.may_share_memory(bits, target) for target in targets[:index])
        sources.append(bits.copy() if is_at_risk else bits)
    for (view, _), target, source in zip(results, targets, sources, strict=True):
        np.copyto(target, source)
        tensor.mark_written(view)
