"""The classes that name a type of npu tensor, as torch.FloatTensor does on the CPU."""

from typing import Any

import torch

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "ShortTensor",
]


class _TensorType(type):
    dtype: torch.dtype

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        """Takes values or sizes, and makes a tensor on the current device."""
        return torch.empty(0, dtype=cls.dtype, device="npu").new(*args, **kwargs)

    def __instancecheck__(cls, value: object) -> bool:
        is_on_device = isinstance(value, torch.Tensor) and value.device.type == "npu"
        return is_on_device and getattr(value, "dtype", None) == cls.dtype


def _like(on_cpu: Any) -> _TensorType:
    # Tensor.type() reads a class's full name from here.
    name = on_cpu.__name__
    return _TensorType(f"torch.npu.{name}", (), {"dtype": on_cpu.dtype, "__qualname__": name})


BFloat16Tensor = _like(torch.BFloat16Tensor)
BoolTensor = _like(torch.BoolTensor)
ByteTensor = _like(torch.ByteTensor)
CharTensor = _like(torch.CharTensor)
DoubleTensor = _like(torch.DoubleTensor)
FloatTensor = _like(torch.FloatTensor)
HalfTensor = _like(torch.HalfTensor)
IntTensor = _like(torch.IntTensor)
LongTensor = _like(torch.LongTensor)
ShortTensor = _like(torch.ShortTensor)
