"""Modules that drop into PyTorch models, and a stand-in for torch_npu.

Importing this registers torch.ops.foothill, which a program from torch.export needs to load.
"""

from types import ModuleType
from typing import Any

from foothill.torch import dispatch  # noqa: F401
from foothill.torch.modules import AddRmsNormQuant, UpsampleNearest3d

__all__ = ["AddRmsNormQuant", "UpsampleNearest3d", "install_npu"]


def install_npu(fallback: Any = None) -> ModuleType:
    """Returns the module that `import torch_npu` now gives.

    `fallback` supplies other names, as its attributes or, for a mapping, its keys. If torch_npu is
    a mock already, what has been set on it stays, and every other call computes.
    """
    from foothill.npu import stand_in

    return stand_in.install(fallback)
