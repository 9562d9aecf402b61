"""Describes operands to Triton, and starts its kernels where PyTorch would."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
import triton
from numpy.typing import NDArray

from foothill.core.errors import AclError
from foothill.core.tensor import Spec

Axes: TypeAlias = tuple[tuple[int, ...], tuple[int, ...]]


# Each operation rounds on its own, as it does on the CPU.
OPTIONS = {"enable_fp_fusion": False}


@dataclass(frozen=True)
class Pointer:
    """All that Triton asks of a tensor. It sees this one's alignment, and not an integer's."""

    address: int
    dtype = torch.int8

    def data_ptr(self) -> int:
        return self.address


def takes_pointers(launch: Callable[..., None]) -> Callable[..., None]:
    return lambda *addresses: launch(*map(Pointer, addresses))


def _interpretable(argument: Any) -> Any:
    """The interpreter would copy a tensor's storage, but uses an integer as it is."""
    if isinstance(argument, tuple):
        return tuple(map(_interpretable, argument))
    return argument.data_ptr() if isinstance(argument, Pointer | torch.Tensor) else argument


def check_device(device: str) -> None:
    if (device == "cpu") != bool(triton.knobs.runtime.interpret):
        raise AclError(
            f"the arguments are on {device}; Triton takes CPU memory exactly when "
            "TRITON_INTERPRET=1 is set"
        )


def axes(spec: Spec, which: Sequence[int]) -> Axes:
    """Sizes and strides in elements, innermost first, merged where they run on."""
    merged: list[list[int]] = []
    for axis in reversed(which):
        size, stride = spec.shape[axis], spec.strides[axis]
        if size == 1:
            continue
        if stride % spec.itemsize:
            raise AclError(f"{spec.name} has strides {spec.strides}; Triton needs whole elements")
        if merged and stride // spec.itemsize == merged[-1][0] * merged[-1][1]:
            merged[-1][0] *= size
        else:
            merged.append([size, stride // spec.itemsize])
    sizes, strides = zip(*merged or [[1, 0]], strict=True)
    return sizes, strides


def matrix_axes(spec: Spec, column_axes: int = 1) -> tuple[Axes, Axes]:
    split = spec.rank - column_axes
    rows, columns = axes(spec, range(split)), axes(spec, range(split, spec.rank))
    if rows[0] == (1,):
        # Triton lays a tile out by what divides its strides, and sums in the layout's order. So a
        # lone row gets the stride that it would have in a batch.
        rows = (1,), (spec.strides[split - 1] // spec.itemsize if split else spec.size,)
    return rows, columns


def power_of_two(size: int, most: int) -> int:
    return min(1 << max(size - 1, 1).bit_length(), most)


def blocks(size: int, block: int) -> int:
    return -(-size // block)


def start(kernel: Any, programs: int, device: str, *arguments: Any, **constants: Any) -> None:
    """On the device's current stream. It does not wait, so a CUDA graph can capture it."""
    if programs >= 2**31:
        raise AclError(f"the call needs {programs} programs; a launch holds under 2^31")
    if programs and device == "cpu":
        with np.errstate(all="ignore"):  # the interpreter computes with NumPy
            kernel[programs,](*_interpretable(arguments), **constants, **OPTIONS)
    elif programs:
        with torch.cuda.device(device):
            kernel[programs,](*arguments, **constants, **OPTIONS)


def scratch(count: int, dtype: torch.dtype, device: str) -> torch.Tensor:
    """PyTorch's allocator reuses it only after the stream's earlier work."""
    return torch.empty(count, dtype=dtype, device=device)


_captured: set["Table"] = set()


class Table:
    """A plan's constant array, on the device."""

    def __init__(self, values: NDArray[Any], device: str) -> None:
        self._tensor = torch.tensor(values, device=device)

    def use(self) -> torch.Tensor:
        if self._tensor.is_cuda:
            self._tensor.record_stream(torch.cuda.current_stream(self._tensor.device))
            if torch.cuda.is_current_stream_capturing():
                _captured.add(self)  # a graph may outlive the plan
        return self._tensor
