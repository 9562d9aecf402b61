"""What torch_npu offers, without torch_npu. Importing this does not import PyTorch."""

from foothill.npu.device.activation import enable

__all__ = ["enable"]
