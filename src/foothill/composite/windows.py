"""The geometry of a window that slides over an image, for convolutions and pooling."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from foothill.composite import rules
from foothill.core.errors import AclError

# PyTorch's kernels add and multiply a window's numbers in 32 bits.
_LARGEST = 2**24


def for_each_axis(name: str, values: Sequence[int], axes: int, lowest: int) -> list[int]:
    """As in PyTorch, one entry stands for all."""
    rules.entries(name, values, 1, axes)
    for value in values:
        rules.between(f"an entry of {name}", value, lowest, _LARGEST)
    return list(values) * (axes // len(values))


class Axis(NamedTuple):
    """How the window moves along one of the image's axes."""

    size: int
    kernel: int
    stride: int
    padding: int
    dilation: int

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    def places(self, ceil_mode: bool) -> int:
        """With `ceil_mode` the last window may stick out, unless it begins past the image."""
        room = self.size + 2 * self.padding - self.span
        if not ceil_mode:
            return room // self.stride + 1
        steps = -(-room // self.stride)
        return steps + (steps * self.stride < self.size + self.padding)


def axes(
    sizes: Sequence[int],
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
) -> list[Axis]:
    count = len(sizes)
    return list(
        map(
            Axis,
            sizes,
            for_each_axis("kernel", kernel, count, 1),
            for_each_axis("stride", stride, count, 1),
            for_each_axis("padding", padding, count, 0),
            for_each_axis("dilation", dilation, count, 1),
        )
    )


def places(name: str, along: Sequence[Axis], ceil_mode: bool = False) -> list[int]:
    """How many windows fit along each axis of the tensor `name`."""
    counts = [axis.places(ceil_mode) for axis in along]
    if min(counts) < 1:
        padded = tuple(axis.size + 2 * axis.padding for axis in along)
        spans = tuple(axis.span for axis in along)
        raise AclError(f"{name}, when padded, spans {padded}; the window needs {spans}")
    return counts


def check_images(name: str, tensor: Tensor, *ranks: int) -> None:
    """The highest rank is that of a batch, and only a batch may be empty."""
    rules.shape(name, tensor, *([None] * rank for rank in ranks))
    if 0 in tensor.shape[1 - max(ranks) :]:
        raise AclError(f"{name} has shape {tuple(tensor.shape)}; only its batch may be empty")
