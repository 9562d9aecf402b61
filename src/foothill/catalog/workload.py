"""A call that `foothill bench` times."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Workload:
    label: str
    arguments: Mapping[str, Any]  # with a `Lazy` for each array
    # The share of the operator's Data that must be read.
    share_read: float = 1
    # Gives the Data other strides.
    arrange: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray
    # A plainer call to be timed beside this one, and what sets it apart.
    twin: "tuple[str, Workload] | None" = None
    has_peers: bool = True
    # Whether a GPU can load its first input 16 bytes at a time.
    has_wide_loads: bool = True

    def beside(self, name: str, twin: "Workload") -> "Workload":
        return replace(self, twin=(name, twin))


def shape_label(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def _sliced(array: NDArray[Any]) -> NDArray[Any]:
    """Each row is a third of a wider one, as a query is of a fused projection."""
    width = array.shape[-1]
    view = np.ones((*array.shape[:-1], 3 * width), array.dtype)[..., :width]
    view[...] = array
    return view


def _permuted(array: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(array.swapaxes(0, 1)).swapaxes(0, 1)


def as_views(workload: Workload) -> Iterator[Workload]:
    """The same values in other strides, beside the contiguous call."""
    for name, arrange in [("sliced", _sliced), ("permuted", _permuted)]:
        view = replace(workload, label=f"{workload.label} {name}", arrange=arrange, has_peers=False)
        yield view.beside("contiguous", workload)


def tenfold(make: Callable[[int], Workload]) -> list[Workload]:
    """A call beside one that has a tenth of its size."""
    return [replace(make(10), has_peers=False).beside("a tenth", make(1))]
