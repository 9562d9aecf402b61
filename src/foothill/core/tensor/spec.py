"""One description of memory, for arrays of every library and for raw addresses."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from foothill.core import dtypes

# A NumPy array, a PyTorch tensor, or anything else that speaks DLPack.
Array: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]

# The types of PyTorch device, besides the CPU, whose memory is the host's. The virtual npu device
# adds itself; a real one has the same name, and its memory must never be read.
VIRTUAL_DEVICES: set[str] = set()


class Spec(NamedTuple):
    """All that a plan may depend on."""

    name: str  # as the caller knows the argument
    dtype: str
    shape: Shape
    strides: Shape  # in bytes
    device: str = "cpu"  # as PyTorch names it; empty for a number, or an output to be allocated

    @classmethod
    def dense(cls, name: str, dtype: str, shape: Shape, order: Sequence[int] = ()) -> "Spec":
        """`order` lists the axes from the outermost in memory; the default is row-major."""
        strides, step = [0] * len(shape), dtypes.SIZES[dtype]
        for axis in reversed(order or range(len(shape))):
            strides[axis] = step
            step = step * (1 if (shape[axis] == 0) is True else shape[axis])
        if (step >= 2**63) is True:  # a symbolic size compares as neither True nor False
            raise MemoryError(f"{name} of shape {shape} is beyond what memory can address")
        return cls(name, dtype, shape, tuple(strides), "")

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return dtypes.SIZES[self.dtype]

    @property
    def is_virtual(self) -> bool:
        return self.device.partition(":")[0] in VIRTUAL_DEVICES

    def permuted(self, axes: Sequence[int]) -> "Spec":
        return self._replace(
            shape=tuple(self.shape[axis] for axis in axes),
            strides=tuple(self.strides[axis] for axis in axes),
        )

    def broadcast(self, shape: Shape) -> "Spec":
        """Leading 1s may be dropped as well as added."""
        steps = [0 if n == 1 else step for n, step in zip(self.shape, self.strides, strict=True)]
        return self._replace(shape=shape, strides=tuple(([0] * len(shape) + steps)[-len(shape) :]))

    def with_ones_as(self, shape: Shape) -> "Spec":
        """The same elements, in a shape that differs only by sizes of 1."""
        steps = iter(step for n, step in zip(self.shape, self.strides, strict=True) if n != 1)
        return self._replace(
            shape=shape, strides=tuple(0 if n == 1 else next(steps) for n in shape)
        )

    def extent(self) -> tuple[int, int]:
        """The offsets of the first byte and of the one past the last."""
        if 0 in self.shape:
            return 0, 0
        reaches = [(n - 1) * step for n, step in zip(self.shape, self.strides, strict=True)]
        low, high = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)
        return low, high + self.itemsize


class View(NamedTuple):
    spec: Spec
    address: int
    owner: Array  # keeps the memory alive

    def retyped(self, dtype: str) -> "View":
        """The same bits, read as another type of the same size."""
        return View(self.spec._replace(dtype=dtype), self.address, self.owner)

    def numpy(self) -> NDArray[Any]:
        """The same memory as a NumPy array. Only CPU memory may be read through it."""
        storage = dtypes.storage(self.spec.dtype)
        if self.spec.size == 0:
            return np.empty(self.spec.shape, storage)
        interface = {
            "version": 3,
            "typestr": f"=u{storage.itemsize}",
            "data": (self.address, False),
            "shape": self.spec.shape,
            "strides": self.spec.strides,
        }
        exporter = SimpleNamespace(__array_interface__=interface, owner=self.owner)
        return np.asarray(exporter).view(storage)
