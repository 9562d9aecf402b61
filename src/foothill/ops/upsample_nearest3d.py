"""Nearest-neighbour upsampling of volumes, and UpsampleNearest3dBackward."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from foothill.backends import Launch, Spans
from foothill.backends.selection import backend_for
from foothill.core import attributes, checks, products, tensor
from foothill.core.call import Call, Plan, cached_plan
from foothill.core.dtypes import FLOAT64, FLOATS
from foothill.core.entry import entry
from foothill.core.errors import AclError, require
from foothill.core.float_mode import standard_floats
from foothill.core.products import Page, Product
from foothill.core.tensor import Array, Shape, Spec, View

# For each layout, the axes that hold N, C, D, H and W.
LAYOUTS = {"NCDHW": (0, 1, 2, 3, 4), "NDHWC": (0, 4, 1, 2, 3)}
CHANNELS_LAST = (0, 2, 3, 4, 1)

_LARGEST_SIZE = 2**20
_MEMORY_LIMIT = 60 * 2**30

# On the CPU, longer tables are made afresh for each call, so that the caches stay small.
_MOST_KEPT_SPANS = 4096


class Sizes(NamedTuple):
    """D, H and W, or all five sizes in the layout's order."""

    name: str
    values: Shape


class Scale(NamedTuple):
    name: str
    value: float  # 0 or less means "not given"


class _Mapping(NamedTuple):
    """Float32 rounding can set the page's bounds apart from those that the forward's map implies.

    With the same bounds, each direction is exactly the transpose of the other.
    """

    forward: bool
    page_bounds: bool
    may_be_empty: bool = False


_FORWARD, _BACKWARD = _Mapping(True, False), _Mapping(False, True)


def upsample_nearest3d(
    x: Array,
    output_size: int | Sequence[int] | None = None,
    *,
    scales: float | Sequence[float | None] | None = None,
    layout: str = "NCDHW",
    out: Array | None = None,
) -> Array:
    """out[o] = x[min(floor(o / scale), I - 1)] along D, H and W, as PyTorch's nearest mode.

    Give `output_size` as (D, H, W), or `scales`, or both if they agree.
    """
    return _forward(x, output_size, scales, layout, out)[0]


def upsample_nearest3d_backward(
    grad_out: Array,
    input_size: Sequence[int],
    *,
    scales: float | Sequence[float | None] | None = None,
    layout: str = "NCDHW",
    out: Array | None = None,
) -> Array:
    """grad_input[i] = sum of grad_out[o] for ceil(i * scale) <= o < ceil((i + 1) * scale).

    That holds along D, H and W. `input_size` is (D, H, W), or five sizes in `layout`'s order.
    A scale that is not given is the ratio of the sizes. `out` is overwritten.
    """
    return _backward(grad_out, input_size, scales, layout, out)[0]


def prepare_forward(x: Array, output_size: Any, scales: Any, layout: str, out: Array) -> Call:
    require(
        **{
            "x": x,
            "layout": layout,
            "output_size (or scales)": scales if output_size is None else output_size,
        }
    )
    source, target = tensor.read("x", x), tensor.write_optional("out", out)
    if output_size is not None and not attributes.is_sequence(output_size):
        output_size = [attributes.integer("output_size", output_size)] * 3
    sizes = None if output_size is None else _sizes("output_size", output_size)
    return _bind(_FORWARD, source, sizes, read_scales(scales), layout, target, products.current())


def prepare_backward(
    grad_out: Array, input_size: Any, scales: Any, layout: str, out: Array
) -> Call:
    require(grad_out=grad_out, input_size=input_size, layout=layout)
    source, target = tensor.read("grad_out", grad_out), tensor.write_optional("out", out)
    sizes = _sizes("input_size", input_size)
    return bind_backward(source, sizes, read_scales(scales), layout, target, products.current())


def prepare_part(
    source: Array,
    size: Any,
    scales: Any,
    layout: str,
    forward: bool,
    page_bounds: bool,
    is_gradient: bool,
) -> Call:
    """A shard or a gradient, whose N or C may be 0. A gradient's forward has met the product."""
    mapping, product = (
        _Mapping(forward, page_bounds, True),
        None if is_gradient else products.current(),
    )
    view, sizes = (
        tensor.read("the input", source),
        None if size is None else _sizes("the size", size),
    )
    return _bind(mapping, view, sizes, read_scales(scales), layout, None, product)


_forward = entry("upsample_nearest3d", prepare_forward)
_backward = entry("upsample_nearest3d_backward", prepare_backward)


def bind_backward(
    grad_out: View,
    input_size: Sizes,
    scales: tuple[Scale, ...],
    layout: str,
    grad_input: View | None,
    product: Product | None,
) -> Call:
    return _bind(_BACKWARD, grad_out, input_size, scales, layout, grad_input, product)


def read_scales(scales: Any) -> tuple[Scale, ...]:
    if attributes.is_sequence(scales):
        entries = enumerate(attributes.sequence("scales", scales, [3]))
        named = [(f"scales[{axis}]", scale) for axis, scale in entries]
    else:
        named = [("scales", scales)] * 3
    return tuple(Scale(name, 0 if s is None else attributes.real(name, s)) for name, s in named)


def _sizes(name: str, sizes: Any) -> Sizes:
    return Sizes(name, attributes.integers(name, sizes, [3, 5]))


def _bind(
    mapping: _Mapping,
    source: View,
    sizes: Sizes | None,
    scales: tuple[Scale, ...],
    layout: str,
    target: View | None,
    product: Product | None,
) -> Call:
    layout = attributes.choice("layout", layout, list(LAYOUTS))
    keeps_format = layout == "NCDHW" and tensor.is_pytorch(source.owner)
    given = target and target.spec
    plan = _plan(mapping, source.spec, sizes, scales, layout, given, keeps_format, product)
    return Call(plan, [source], [target])


@cached_plan
def _plan(
    mapping: _Mapping,
    source: Spec,
    sizes: Sizes | None,
    scales: tuple[Scale, ...],
    layout: str,
    target: Spec | None,
    keeps_format: bool,
    product: Product | None,
) -> Plan:
    axes, forward = LAYOUTS[layout], mapping.forward
    check_volume(source)
    for scale in scales:
        if not math.isfinite(scale.value):
            raise AclError(f"{scale.name} is {scale.value}; it must be finite")
    canonical = source.permuted(axes)
    if 0 in canonical.shape[1:] and not mapping.may_be_empty:
        raise AclError(f"{source.name} has shape {source.shape}; it must not be empty")
    sizes = sizes or _scaled_sizes(canonical.shape[2:], scales)
    shape = _target_shape(source, sizes, axes)
    order = CHANNELS_LAST if keeps_format and is_channels_last(source.shape, source.strides) else ()
    target = checks.output(target, "out", source.dtype, shape, order)

    small, large = (source, target) if forward else (target, source)
    _check_limits(small, large, axes)
    pairs = [(small.shape[axis], large.shape[axis]) for axis in axes[2:]]
    for (i, o), scale in zip(pairs, scales, strict=True):
        check_scale(i, o, scale)

    def refuse_empty_batch(each: Product) -> None:
        if source.size == 0 and not mapping.may_be_empty:
            raise AclError(f"{source.name} has shape {source.shape}; {each} refuses an empty one")

    products.enforce(product, Page.UPSAMPLE, refuse_empty_batch)
    backend = backend_for([source, target])

    @standard_floats
    def kernel() -> Launch:
        spans = [_spans(mapping, *pair, s.value) for pair, s in zip(pairs, scales, strict=True)]
        launch: Launch = backend.upsample(canonical, target.permuted(axes), spans, forward)
        return launch

    if source.device == "cpu" and sum(shape[axis] for axis in axes[2:]) > _MOST_KEPT_SPANS:
        return Plan(lambda *addresses: kernel()(*addresses), (target,))
    return Plan(kernel(), (target,))


def check_volume(spec: Spec) -> None:
    checks.dtype_in(spec, (*FLOATS, FLOAT64))
    checks.rank_in(spec, 5, 5)


def is_channels_last(shape: Shape, strides: Shape) -> bool:
    """Whether the channels lie closest together, as PyTorch judges a memory format."""
    steps = [strides[axis] for axis in CHANNELS_LAST if shape[axis] > 1]
    return bool(shape[1] > 1) and all(a >= b > 0 for a, b in itertools.pairwise([*steps, 1]))


def _scaled_sizes(sizes: Shape, scales: tuple[Scale, ...]) -> Sizes:
    for size, scale in zip(sizes, scales, strict=True):
        if not 1 <= size * scale.value < _LARGEST_SIZE + 1:
            given = scale.value or "not given"
            raise AclError(
                f"{scale.name} is {given}; without output_size it must take size {size} "
                "to one from 1 to 2^20"
            )
    scaled = (math.floor(size * scale.value) for size, scale in zip(sizes, scales, strict=True))
    return Sizes("scales", tuple(scaled))


def _target_shape(source: Spec, sizes: Sizes, axes: Shape) -> Shape:
    spatial = sizes.values if len(sizes.values) == 3 else [sizes.values[axis] for axis in axes[2:]]
    if not all(0 < size <= _LARGEST_SIZE for size in spatial):
        raise AclError(f"{sizes.name} is {sizes.values}; each size must be from 1 to 2^20")
    replaced = dict(zip(axes[2:], spatial, strict=True))
    shape = tuple(replaced.get(axis, size) for axis, size in enumerate(source.shape))
    if len(sizes.values) == 5 and sizes.values != shape:
        raise AclError(
            f"{sizes.name} is {sizes.values}; its N and C must be {source.name}'s, as in {shape}"
        )
    return shape


def _check_limits(small: Spec, large: Spec, axes: Shape) -> None:
    """The page's limits. `small` is the forward's input, even where the scale shrinks it."""
    for spec in (large, small):
        if max(spec.shape) > _LARGEST_SIZE:
            raise AclError(f"{spec.name} has shape {spec.shape}; no size may exceed 2^20")
    (n, c, d, h, w), (_, _, od, oh, ow) = small.permuted(axes).shape, large.permuted(axes).shape
    if n * c * od * oh >= 2**31:
        raise AclError(f"{large.name} has shape {large.shape}; N * C * D * H must be under 2^31")
    if h * w >= 2**31:
        raise AclError(f"{small.name} has shape {small.shape}; H * W must be under 2^31")
    memory = 4 * n * c * (od * oh * ow + d * h * w + od * oh * w + od * h * w)
    if memory >= _MEMORY_LIMIT:
        raise AclError(
            f"{large.name} of shape {large.shape} and {small.name} of shape {small.shape} take "
            f"{memory / 2**30:.1f} GB by the page's formula; they must take under 60 GB"
        )


def check_scale(i: int, o: int, scale: Scale) -> None:
    # A scale that went through float32 may fall just short of a whole size.
    exact, generous = i * scale.value, i * scale.value * (1 + 2**-22)
    if scale.value > 0 and not (exact < o + 1 and generous >= o):
        raise AclError(
            f"{scale.name} is {scale.value}, which takes size {i} to {exact:.9g}; "
            f"rounded down, that must be the upsampled size, {o}"
        )


def _page_starts(i: int, o: int, scale: float) -> NDArray[Any]:
    step = np.float32(scale) if scale > 0 else np.float32(o) / np.float32(i)
    return np.append(np.minimum(np.ceil(np.arange(i, dtype=np.float32) * step), o), o)


def _forward_starts(i: int, o: int, scale: float) -> NDArray[Any]:
    step = np.float32(1 / scale) if scale > 0 else np.float32(i) / np.float32(o)
    sources = np.minimum(np.floor(np.arange(o, dtype=np.float32) * step), i - 1)
    return np.searchsorted(sources, np.arange(i + 1))


def _spans(mapping: _Mapping, i: int, o: int, scale: float) -> Spans:
    """Input index k goes with the output indices from starts[k] up to starts[k + 1]."""
    starts = (_page_starts if mapping.page_bounds else _forward_starts)(i, o, scale).astype(
        np.int32
    )
    if not mapping.forward:
        return Spans(starts[:-1], starts[1:])
    sources = np.repeat(np.arange(i, dtype=np.int32), np.diff(starts))
    return Spans(sources, sources + 1)
