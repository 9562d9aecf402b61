"""Describes operands to Triton, and starts its kernels where PyTorch would."""

import collections
import ctypes
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import numpy as np
import torch
import triton
from numpy.typing import NDArray

from foothill.core.dtypes import NUMBER
from foothill.core.errors import AclError
from foothill.core.operator import Launch
from foothill.core.tensor import Spec

Axes: TypeAlias = tuple[tuple[int, ...], tuple[int, ...]]

# Takes a kernel, a count of programs, and the kernel's arguments.
Start: TypeAlias = Callable[..., None]

# Each operation rounds on its own, as it does on the CPU.
_OPTIONS = {"enable_fp_fusion": False}
_TILE = 1024


class Pointer:
    """All that Triton asks of a tensor. It sees this one's alignment, and not an integer's."""

    __slots__ = ("_address",)
    dtype = torch.int8

    def __init__(self, address: int) -> None:
        self._address = address

    def data_ptr(self) -> int:
        return self._address


def _interpretable(argument: Any) -> Any:
    """The interpreter would copy a tensor's storage, but uses an integer as it is."""
    if isinstance(argument, tuple):
        return tuple(map(_interpretable, argument))
    return argument.data_ptr() if isinstance(argument, Pointer | torch.Tensor) else argument


def _interpret(kernel: Any, programs: int, *arguments: Any, **constants: Any) -> None:
    if programs:
        with np.errstate(all="ignore"):  # the interpreter computes with NumPy
            kernel[programs,](*_interpretable(arguments), **constants, **_OPTIONS)


class _Starter:
    """Starts one call's kernels, on the current stream and without waiting.

    Triton takes far longer to choose a kernel's machine code than to start it. So `known` keeps its
    choices, in the order of starting, for the next call that is like this one.
    """

    def __init__(self, known: dict[int, tuple[Callable[..., None], list[Any]]]) -> None:
        self._known, self._count = known, 0

    def __call__(self, kernel: Any, programs: int, *arguments: Any, **constants: Any) -> None:
        self._count += 1
        if found := self._known.get(self._count):
            found[0](*arguments, *found[1])
        elif programs >= 2**31:
            raise AclError(f"the call needs {programs} programs; a launch holds under 2^31")
        elif programs:
            compiled = kernel[programs,](*arguments, **constants, **_OPTIONS)
            rest = [constants[name] for name in kernel.arg_names[len(arguments) :]]
            self._known[self._count] = compiled[programs, 1, 1], rest


def launch_of(body: Callable[..., None], operands: Sequence[Spec | None]) -> Launch:
    """`body` takes a `Start`, and then a `Pointer` for each operand, or the bits of a number."""
    device = torch.device(next(spec.device for spec in operands if spec))
    numbers = [place for place, spec in enumerate(operands) if spec and spec.dtype == NUMBER]
    known: dict[Any, Any] = collections.defaultdict(dict)

    def run(*addresses: int) -> None:
        values: list[Any] = list(map(Pointer, addresses))
        # Triton specialises a kernel on multiples of 16, and on integers that are 1.
        kinds: list[Any] = [address % 16 == 0 for address in addresses]
        for place in numbers:
            values[place] = bits = ctypes.c_int32.from_address(addresses[place]).value
            kinds[place] = bits % 16 == 0, bits == 1
        if device.type == "cpu":
            return body(_interpret, *values)
        with torch.cuda.device(device.index):
            body(_Starter(known[tuple(kinds)]), *values)

    return Launch(run, operands)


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


def tiles(height: int, width: int) -> tuple[int, int, int, int]:
    """For `formats.tile`: the programs, the strips of a row, and a tile's rows and columns."""
    columns = power_of_two(width, _TILE)
    rows, strips = _TILE // columns, blocks(width, columns)
    return blocks(height, rows) * strips, strips, rows, columns


def bits_of(number: float) -> int:
    """Triton would pass a float as a float32."""
    return int(np.float64(number).view(np.int64))


def scratch(count: int, dtype: torch.dtype, device: str) -> torch.Tensor:
    """PyTorch's allocator reuses it only after the stream's earlier work."""
    return torch.empty(count, dtype=dtype, device=device)


_captured: set["Table"] = set()


class Table:
    """A plan's constant array, on the device."""

    def __init__(self, values: NDArray[Any], device: str) -> None:
        # torch.compile warms up a CUDA graph with this thread's allocations sent to the graph's
        # own pool, where nothing but its outputs may stay.
        with ThreadPoolExecutor(1) as elsewhere:
            self._tensor = elsewhere.submit(torch.tensor, values, device=device).result()

    def use(self) -> torch.Tensor:
        if self._tensor.is_cuda:
            self._tensor.record_stream(torch.cuda.current_stream(self._tensor.device))
            if torch.cuda.is_current_stream_capturing():
                _captured.add(self)  # a graph may outlive the plan
        return self._tensor
