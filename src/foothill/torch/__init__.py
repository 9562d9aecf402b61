"""Modules that drop into PyTorch models, and a stand-in for torch_npu."""

from foothill.torch.modules import AddRmsNormQuant, UpsampleNearest3d
from foothill.torch.stand_in import install_npu

__all__ = ["AddRmsNormQuant", "UpsampleNearest3d", "install_npu"]
