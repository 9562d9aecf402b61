"""Which workloads the benchmark runs. Suites are generators, so little data exists at once."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill.bench.workloads import (
    FAST_DECAY,
    SLOW_DECAY,
    Workload,
    norm,
    normf,
    quant,
    segsum,
    segsum_backward,
    upsample,
)
from foothill.core.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT8, QUANTIZED
from foothill.core.tensor import Shape

_FORWARD, _BACKWARD = "upsample_nearest3d", "upsample_nearest3d_backward"
_LAYOUTS = "NCDHW", "NDHWC"


def _quants() -> Iterator[Workload]:
    for dtype in (FLOAT16, BFLOAT16):
        for output in QUANTIZED:
            workload = quant((8192, 4096), dtype, output)
            yield workload if output == INT8 else workload.beside(INT8, quant((8192, 4096), dtype))
    for rows in (512, 32, 1):
        for dtype in (FLOAT16, BFLOAT16):
            yield quant((rows, 4096), dtype)


def _upsample_backwards() -> Iterator[Workload]:
    for shape, size in [
        ((1, 64, 64, 256, 256), (32, 128, 128)),
        ((1, 128, 40, 85, 85), (20, 42, 42)),
    ]:
        for dtype in (FLOAT32, BFLOAT16):
            for layout in _LAYOUTS:
                yield upsample(_BACKWARD, shape, size, dtype, layout)


def _upsamples() -> Iterator[Workload]:
    for dtype in (FLOAT32, BFLOAT16):
        for layout in _LAYOUTS:
            yield upsample(_FORWARD, (1, 64, 32, 128, 128), (64, 256, 256), dtype, layout)


def _segsums(make: Callable[[Shape, str, float], Workload]) -> Iterator[Workload]:
    for shape in [(1, 128, 8, 256), (8, 24, 32, 64)]:
        yield make(shape, FLOAT32, SLOW_DECAY)
        yield make(shape, BFLOAT16, SLOW_DECAY).beside(FLOAT32, make(shape, FLOAT32, SLOW_DECAY))
        for dtype in (FLOAT32, BFLOAT16):
            yield make(shape, dtype, FAST_DECAY).beside("slow", make(shape, dtype, SLOW_DECAY))


def _sliced(array: NDArray[Any]) -> NDArray[Any]:
    """Each row is a third of a wider one, as a query is of a fused projection."""
    width = array.shape[-1]
    view = np.ones((*array.shape[:-1], 3 * width), array.dtype)[..., :width]
    view[...] = array
    return view


def _permuted(array: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(array.swapaxes(0, 1)).swapaxes(0, 1)


def _views() -> Iterator[Workload]:
    for name, arrange in [("sliced", _sliced), ("permuted", _permuted)]:
        yield quant((16, 512, 4096), FLOAT16).rearranged(name, arrange)
        volume = upsample(_BACKWARD, (4, 8, 32, 256, 256), (16, 128, 128), FLOAT32, "NCDHW")
        yield volume.rearranged(name, arrange)
        yield segsum_backward((4, 24, 8, 256), FLOAT32).rearranged(name, arrange)
        yield norm((16, 1024, 4096)).rearranged(name, arrange)


def _shapes() -> Iterator[Workload]:
    yield quant((2**19, 64), FLOAT16)
    yield quant((2**19, 40), BFLOAT16)
    yield quant((1, 2**24), FLOAT16)
    yield upsample(_BACKWARD, (64, 256, 16, 16, 16), (8, 8, 8), FLOAT32, "NCDHW")
    yield upsample(_BACKWARD, (1, 3, 32, 720, 1280), (16, 360, 640), FLOAT32, "NDHWC")
    yield upsample(_FORWARD, (1, 3, 16, 360, 640), (32, 720, 1280), FLOAT32, "NDHWC")
    yield segsum_backward((64, 128, 16, 16), FLOAT32)
    yield segsum_backward((1, 1, 1, 4096), FLOAT32)
    yield segsum((1, 1, 1, 4096), FLOAT32)
    yield norm((2**22, 8))


def _tenfold(make: Callable[[int], Workload]) -> Workload:
    return replace(make(10), has_peers=False).beside("a tenth", make(1))


def _scaling() -> Iterator[Workload]:
    yield _tenfold(lambda n: quant((4096 * n, 4096), FLOAT16))
    yield _tenfold(
        lambda n: upsample(_BACKWARD, (1, 8 * n, 64, 256, 256), (32, 128, 128), FLOAT32, "NCDHW")
    )
    yield _tenfold(lambda n: segsum_backward((1, 32 * n, 8, 256), FLOAT32))
    yield _tenfold(lambda n: normf(25, n))


SUITES: dict[str, Callable[[], Iterator[Workload]]] = {
    "add_rms_norm_quant": _quants,
    _BACKWARD: _upsample_backwards,
    "exp_segsum_backward": lambda: _segsums(segsum_backward),
    "normf": lambda: map(normf, (20, 26)),
    _FORWARD: _upsamples,
    "exp_segsum": lambda: _segsums(segsum),
    "views": _views,
    "shapes": _shapes,
    "scaling": _scaling,
}
