"""Nearest-neighbour upsampling, and UpsampleNearest3dBackward."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foothill.core.float_mode import standard_floats
from foothill.core.tensor import Array, Shape
from foothill.ops.upsample_nearest3d import UpsampleNearest3d, UpsampleNearest3dBackward
from foothill.reference.pieces import Index, Piece, checked, deliver, pieces, plain
from foothill.reference.rounding import Float64


class _Axis(NamedTuple):
    """D, H or W."""

    position: int
    source_size: int
    result_size: int
    scale: float | None


def _as_list(value: Any) -> list[Any]:
    """One value stands for all three axes."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, Sequence) else [value] * 3


def _spatial_axes(shape: Shape, size: Any, scales: Any, layout: str) -> list[_Axis]:
    sizes, axes = _as_list(size), []
    for order, (letter, given) in enumerate(zip("DHW", _as_list(scales), strict=True)):
        position, scale = layout.index(letter), float(given or 0)
        wanted = sizes[position if len(sizes) == 5 else order]
        result_size = math.floor(shape[position] * scale) if wanted is None else int(wanted)
        axes.append(_Axis(position, shape[position], result_size, scale if scale > 0 else None))
    return axes


def _result_shape(shape: Shape, axes: Sequence[_Axis]) -> Shape:
    sizes = {axis.position: axis.result_size for axis in axes}
    return tuple(sizes.get(position, size) for position, size in enumerate(shape))


def _sources(axis: _Axis) -> NDArray[np.int64]:
    """The input that each output copies."""
    _, i, o, scale = axis
    r = np.float32(1 / scale) if scale else np.float32(i) / np.float32(o)
    return np.array([min(math.floor(np.float32(index) * r), i - 1) for index in range(o)])


def _starts(axis: _Axis) -> NDArray[np.int64]:
    """Input i is the sum of the outputs from starts[i] up to starts[i + 1]."""
    _, o, i, scale = axis
    s = np.float32(scale) if scale else np.float32(o) / np.float32(i)
    return np.array([*(min(math.ceil(np.float32(index) * s), o) for index in range(i)), o])


class Boxes(NamedTuple):
    """A piece of the backward's result, each element of which is the sum of a box of terms."""

    place: Index
    terms: NDArray[Any]  # the part of grad_out that the boxes cover
    starts: dict[int, NDArray[np.int64]]  # for each spatial axis, counted within `terms`

    def sums(self) -> Float64:
        result = self.terms
        for axis, starts in self.starts.items():
            spans = np.split(result, starts[1:-1], axis)
            result = np.stack([span.sum(axis, np.float64, initial=0.0) for span in spans], axis)
        return result

    def lined_up(self) -> Float64:
        """The terms of each sum, along a new last axis. Zeros fill up the shorter sums."""
        terms = np.pad(self.terms, [(0, axis in self.starts) for axis in range(5)])
        for axis, starts in self.starts.items():
            places = starts[:-1, None] + np.arange(np.diff(starts).max())
            boxed = terms.take(np.where(places < starts[1:, None], places, -1), axis)
            terms = np.moveaxis(boxed, axis + 1, -1)
        return terms.reshape(*terms.shape[:5], math.prod(terms.shape[5:])).astype(np.float64)


def boxes(
    grad_out: NDArray[Any], input_size: Any, scales: Any = None, layout: str = "NCDHW"
) -> Iterator[Boxes]:
    axes = _spatial_axes(grad_out.shape, input_size, scales, layout)
    all_starts = {axis.position: _starts(axis) for axis in axes}
    largest_box = math.prod(int(np.diff(starts).max()) for starts in all_starts.values())
    for place in pieces(_result_shape(grad_out.shape, axes), largest_box):
        covered, own_starts = list(place), {}
        for axis, starts in all_starts.items():
            own = starts[place[axis].start : place[axis].stop + 1]
            covered[axis], own_starts[axis] = slice(own[0], own[-1]), own - own[0]
        yield Boxes(place, grad_out[tuple(covered)], own_starts)


@standard_floats
def upsample_nearest3d(
    x: Array,
    output_size: int | Sequence[int] | None = None,
    *,
    scales: float | Sequence[float | None] | None = None,
    layout: str = "NCDHW",
    out: Array | None = None,
    rounded: bool = True,
) -> Array:
    mapping = {"scales": scales, "layout": layout, "page_bounds": False}
    call = checked(UpsampleNearest3d, out, x=x, output_size=output_size, **mapping)
    x = plain(x)
    axes = _spatial_axes(x.shape, output_size, scales, layout)
    sources = [np.arange(size) for size in x.shape]
    for axis in axes:
        sources[axis.position] = _sources(axis)

    def results() -> Iterator[Piece]:
        for index in pieces(_result_shape(x.shape, axes)):
            chosen = np.ix_(
                *(along_axis[part] for along_axis, part in zip(sources, index, strict=True))
            )
            yield index, [x[chosen].astype(np.float64)]

    return deliver(call, rounded, results())[0]


@standard_floats
def upsample_nearest3d_backward(
    grad_out: Array,
    input_size: int | Sequence[int],
    *,
    scales: float | Sequence[float | None] | None = None,
    layout: str = "NCDHW",
    out: Array | None = None,
    rounded: bool = True,
) -> Array:
    mapping = {"scales": scales, "layout": layout, "page_bounds": True}
    call = checked(
        UpsampleNearest3dBackward, out, grad_out=grad_out, input_size=input_size, **mapping
    )
    parts = boxes(plain(grad_out), input_size, scales, layout)
    return deliver(call, rounded, ((part.place, [part.sums()]) for part in parts))[0]
