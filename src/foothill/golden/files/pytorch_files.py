""".pt, through PyTorch's loader for weights, which runs no code from the file."""

import functools
import pickle
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from foothill.core import tensor
from foothill.core.errors import AclError
from foothill.golden import spelling, stored
from foothill.golden.files.archive import Archive
from foothill.golden.stored import Stored

# Before this, a crafted file could run code even with weights_only.
_FIRST_SAFE_VERSION = "2.10"


def _converted(name: str, value: Any, origin: str) -> Stored:
    if not tensor.is_pytorch(value):  # an attribute
        return stored.of_array(np.asarray(value), origin)
    # Saved strides can make a few bytes stand for terabytes.
    if value.numel() * value.element_size() > max(2**30, value.untyped_storage().nbytes()):
        raise ValueError(f"{name} is a broadcast of over 1 GB; save it with .contiguous()")
    view = tensor.read(name, value.detach())
    if view.spec.dtype not in spelling.TYPES:
        raise ValueError(f"{name} is {view.spec.dtype}, which no operator uses")
    return stored.of_array(view.numpy().copy(), origin)


def read(path: Path) -> Archive | Stored:
    with path.open("rb") as file:
        is_old_format = file.read(1) == pickle.PROTO
    if not is_old_format:
        zipfile.ZipFile(path).close()  # fails at once, where importing PyTorch takes seconds
    try:
        import torch
    except ImportError:
        raise AclError(f"{path} needs PyTorch; install it, or save a .npz file") from None
    if torch.__version__ < _FIRST_SAFE_VERSION:
        raise AclError(f"{path} needs PyTorch {_FIRST_SAFE_VERSION} or later to be loaded safely")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ValueError("it holds more than CPU tensors and numbers, and no code is run") from None
    if tensor.is_pytorch(content):
        return _converted(path.stem, content, str(path))
    if not isinstance(content, Mapping):
        raise ValueError(f"it holds a {type(content).__name__}; save a dict of named tensors")
    held = {str(name): value for name, value in content.items() if value is not None}
    return Archive(
        path, {n: functools.partial(_converted, n, v, str(path)) for n, v in held.items()}
    )
