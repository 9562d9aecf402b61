"""Shows csrc/device/host_watch.h the two methods that read a CPU tensor with no operator."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from foothill.npu.device import native


def _note(operator: Callable[..., Any], tensor: Tensor, *more: Any) -> Any:
    """The program's own modes must not see this."""
    if type(tensor) not in (Tensor, torch.nn.Parameter) or torch.compiler.is_compiling():
        return None
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        return operator(tensor, *more) if tensor.is_cpu and torch._C._has_storage(tensor) else None


def _watch_methods() -> None:
    """It is called once, at the first copy that does not make the host wait."""
    tolist, numpy = Tensor.tolist, Tensor.numpy

    @functools.wraps(tolist)
    def watched_tolist(self: Tensor) -> Any:
        _note(native.operators.note_tolist, self)
        return tolist(self)

    @functools.wraps(numpy)
    def watched_numpy(self: Tensor, **options: Any) -> Any:
        view = numpy(self, **options)
        if download := _note(native.operators.note_numpy_view, self):
            weakref.finalize(view, _note, native.operators.note_end_of_numpy_view, self, download)
        return view

    tensor_class: Any = Tensor
    tensor_class.tolist, tensor_class.numpy = watched_tolist, watched_numpy


def register() -> None:
    native.implement("watch_host_methods", _watch_methods)
