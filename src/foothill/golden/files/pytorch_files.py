""".pt, through PyTorch's loader for weights, which runs no code from the file."""

import functools
import pickle
import re
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from foothill.core import tensor
from foothill.core.errors import AclError
from foothill.golden import spelling, stored
from foothill.golden.files.archive import UNNAMED, Archive
from foothill.golden.stored import Stored

# Before this, a crafted file could run code even with weights_only.
_FIRST_SAFE_VERSION = "2.10"

# PyTorch's loader for weights knows the opcodes of no other pickle protocol.
_PROTOCOLS = 2, 3


def _converted(name: str, value: Any, origin: str) -> Stored:
    if not tensor.is_pytorch(value):  # an attribute
        if isinstance(value, Mapping) or _holds_tensors(value):
            raise ValueError(f"{name} is a {type(value).__name__}; save each tensor under a name")
        return stored.of_array(np.asarray(value), origin)
    # Saved strides can make a few bytes stand for terabytes.
    if value.numel() * value.element_size() > max(2**30, value.untyped_storage().nbytes()):
        raise ValueError(f"{name} is a broadcast of over 1 GB; save it with .contiguous()")
    view = tensor.read(name, value.detach())
    if view.spec.dtype not in spelling.TYPES:
        raise ValueError(f"{name} is {view.spec.dtype}, which no operator uses")
    return stored.of_array(view.numpy().copy(), origin)


def _holds_tensors(value: Any) -> bool:
    """Whether it is a sequence of tensors, and not of numbers."""
    is_sequence = isinstance(value, list | tuple)
    return is_sequence and any(tensor.is_pytorch(item) or _holds_tensors(item) for item in value)


def _protocol(path: Path) -> int:
    """The file's pickle protocol. This refuses other files without importing PyTorch."""
    with path.open("rb") as file:
        start = file.read(2)
    if not start.startswith(pickle.PROTO):  # the older format is a bare pickle
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith("data.pkl")]
            if not names:
                raise ValueError("it is a zip archive, but not one that torch.save wrote")
            with archive.open(names[0]) as member:
                start = member.read(2)
    return start[1] if start.startswith(pickle.PROTO) else 1


def _rebuild_npu_tensor(*arguments: Any) -> Any:
    """Some releases of torch_npu saved a tensor as PyTorch does, but with its format at the end."""
    import torch

    return torch._utils._rebuild_tensor_v2(*arguments[:6])


def _format_number(number: int) -> int:
    return number


def _load(path: Path) -> Any:
    protocol = _protocol(path)
    try:
        import torch
    except ImportError:
        raise AclError(f"{path} needs PyTorch; install it, or save a .npz file") from None
    if torch.__version__ < _FIRST_SAFE_VERSION:
        raise AclError(f"{path} needs PyTorch {_FIRST_SAFE_VERSION} or later to be loaded safely")
    stand_ins: list[Any] = [
        (_rebuild_npu_tensor, "torch_npu.utils.storage._rebuild_npu_tensor"),
        (_format_number, "torch_npu.npu._format.Format"),
    ]
    try:
        with warnings.catch_warnings(), torch.serialization.safe_globals(stand_ins):
            warnings.simplefilter("ignore")
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as failure:
        if protocol not in _PROTOCOLS:
            given = f"pickle_protocol={protocol}" if protocol > 1 else "a pickle_protocol below 2"
            cause = f"it was saved with {given}, which PyTorch's safe loader cannot read"
            raise ValueError(f"{cause}; save it with torch.save's default") from None
        named = re.search(r"GLOBAL ([\w.]+)", str(failure))
        what = f"names {named[1]}" if named else "holds more than tensors and numbers"
        raise ValueError(f"it {what}, and no code is run; save only tensors and numbers") from None


def read(path: Path) -> Archive | Stored:
    content, nones = _load(path), 0
    if _holds_tensors(content):
        nones = sum(item is None for item in content)
        content = {f"{UNNAMED}{place}": item for place, item in enumerate(content)}
    if tensor.is_pytorch(content) or isinstance(content, list | tuple | int | float):
        return _converted(path.stem, content, str(path))
    if not isinstance(content, Mapping):
        raise ValueError(f"it holds a {type(content).__name__}; save a dict or a tuple of tensors")
    held = {str(name): value for name, value in content.items() if value is not None}
    readers = {n: functools.partial(_converted, n, v, str(path)) for n, v in held.items()}
    return Archive(path, readers, nones)
