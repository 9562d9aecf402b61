"""Which outputs go with which input along one axis of nearest-neighbour upsampling.

The page states the backward's bounds, and PyTorch the forward's map, each in float32. For a few
sizes their roundings disagree, so a gradient must use the bounds of the call that it belongs to.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill.backends import Spans


def _page_starts(small: int, large: int, scale: float) -> NDArray[Any]:
    step = np.float32(scale) if scale > 0 else np.float32(large) / np.float32(small)
    return np.append(np.minimum(np.ceil(np.arange(small, dtype=np.float32) * step), large), large)


def _forward_starts(small: int, large: int, scale: float) -> NDArray[Any]:
    step = np.float32(1 / scale) if scale > 0 else np.float32(small) / np.float32(large)
    sources = np.minimum(np.floor(np.arange(large, dtype=np.float32) * step), small - 1)
    return np.searchsorted(sources, np.arange(small + 1))


def spans(small: int, large: int, scale: float, page_bounds: bool, is_forward: bool) -> Spans:
    """Index k of the small side goes with the large side's from starts[k] up to starts[k + 1]."""
    find_starts = _page_starts if page_bounds else _forward_starts
    starts = find_starts(small, large, scale).astype(np.int32)
    if not is_forward:
        return Spans(starts[:-1], starts[1:])
    sources = np.repeat(np.arange(small, dtype=np.int32), np.diff(starts))
    return Spans(sources, sources + 1)
