"""Which bytes a launch touches. A kernel declares nothing, so its loads and stores are watched."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import as_strided

from foothill.npu.triton.values import Array

if TYPE_CHECKING:
    from torch import Tensor

# Of a larger storage, such as a cache, only the first and last bytes that are touched are kept.
_MOST_MAPPED = 2**26


class Touched:
    """The bytes of one storage that have been read, or those that have been written."""

    def __init__(self, size: int) -> None:
        self._size, self.first, self.end = size, size, 0
        self._map: Array | None = None

    def __bool__(self) -> bool:
        return self.end > 0

    def add(self, offsets: Array, itemsize: int) -> None:
        self.first = min(self.first, int(offsets.min()))
        self.end = max(self.end, int(offsets.max()) + itemsize)
        if self._size <= _MOST_MAPPED:
            if self._map is None:
                self._map = np.zeros(self._size, bool)
            # Each element of this view is the run of bytes that starts there.
            runs = np.ndarray(self._size - itemsize + 1, f"u{itemsize}", self._map, strides=(1,))
            runs[offsets] = int.from_bytes(b"\1" * itemsize, "little")

    def extent_in(self, tensor: "Tensor") -> tuple[bool, bool]:
        """Whether any of the tensor's elements is touched, and whether all are known to be."""
        start = int(tensor.storage_offset()) * tensor.itemsize
        strides = [stride * tensor.itemsize for stride in tensor.stride()]
        span = sum((size - 1) * stride for size, stride in zip(tensor.shape, strides, strict=True))
        if not tensor.numel() or start >= self.end or start + span + tensor.itemsize <= self.first:
            return False, False
        if self._map is None:
            return True, False
        flags = as_strided(self._map[start:], tensor.shape, strides)
        return bool(flags.any()), bool(flags.all())


class Storage:
    def __init__(self, start: int, size: int) -> None:
        self.start, self.end = start, start + size
        self.tensors: dict[str, Tensor] = {}
        self.read, self.written = Touched(size), Touched(size)


class Memory:
    """The storages of a launch's tensors. An access is addresses, and a mask of their shape."""

    def __init__(self, kernel: str, tensors: Mapping[str, "Tensor"]) -> None:
        self._kernel = kernel
        found: dict[tuple[int, int], Storage] = {}
        for name, tensor in tensors.items():
            place = tensor.untyped_storage().data_ptr(), tensor.untyped_storage().nbytes()
            found.setdefault(place, Storage(*place)).tensors[name] = tensor
        self.storages = list(found.values())
        # Once a kernel makes a pointer from an integer, it may rightly reach any tensor.
        self.has_raw_addresses = False
        self.has_written_elsewhere = False

    def read(self, addresses: Array, mask: Array, itemsize: int) -> Array:
        """Returns the mask, less the lanes that are out of bounds."""
        strays = []
        for storage, offsets in self._sorted_out(addresses[mask], itemsize):
            if storage:
                storage.read.add(offsets, itemsize)
            elif not self.has_raw_addresses:
                strays.append(offsets)
        return mask & ~np.isin(addresses.view(np.int64), strays[0]) if strays else mask

    def write(self, addresses: Array, mask: Array, itemsize: int) -> None:
        for storage, offsets in self._sorted_out(addresses[mask], itemsize):
            if storage:
                storage.written.add(offsets, itemsize)
            elif self.has_raw_addresses:
                self.has_written_elsewhere = True
            else:
                raise IndexError(self._out_of_bounds(int(offsets[0])))

    def update(self, addresses: Array, mask: Array, itemsize: int) -> None:
        self.write(addresses, mask, itemsize)
        self.read(addresses, mask, itemsize)

    def _sorted_out(self, addresses: Array, size: int) -> Iterator[tuple[Storage | None, Array]]:
        """Each storage with its offsets, and then None with the addresses that are in none."""
        rest = addresses.view(np.int64)
        if not rest.size:
            return
        low, high = int(rest.min()), int(rest.max())
        for storage in self.storages:
            if high < storage.start or low >= storage.end:
                continue
            inside = (rest >= storage.start) & (rest <= storage.end - size)
            if inside.any():
                yield storage, rest[inside] - storage.start
                rest = rest[~inside]
        if rest.size:
            yield None, rest

    def _out_of_bounds(self, address: int) -> str:
        nearest = min(self.storages, key=lambda s: max(s.start - address, address - s.end))
        return (
            f"{self._kernel} stores outside the memory of its tensors. The nearest is that of "
            f"{' and '.join(nearest.tensors)}, which has {nearest.end - nearest.start} bytes, and "
            f"the store is at byte {address - nearest.start}; check its offsets and its mask"
        )
