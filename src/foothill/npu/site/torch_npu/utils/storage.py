"""Loads the tensors that some releases of torch_npu saved."""

import functools
from typing import Any

import torch

from foothill.npu import format_tags

from .._missing import missing

__getattr__ = functools.partial(missing, __name__)


def _rebuild_npu_tensor(
    storage: Any,
    storage_offset: int,
    size: tuple[int, ...],
    stride: tuple[int, ...],
    requires_grad: bool,
    backward_hooks: Any,
    npu_format: int | None = None,
) -> torch.Tensor:
    """The tensor is on the device to which torch.load has mapped its storage."""
    tensor = torch._utils._rebuild_tensor_v2(
        storage, storage_offset, size, stride, requires_grad, backward_hooks
    )
    is_known = type(npu_format) is int and npu_format in list(format_tags.Format)
    return format_tags.restore(tensor, npu_format if is_known else None)


torch.serialization.add_safe_globals([_rebuild_npu_tensor])
