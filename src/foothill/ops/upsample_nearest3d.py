"""Nearest-neighbour upsampling of volumes, and UpsampleNearest3dBackward.

"Small" is the forward's input and the backward's result, even where a scale shrinks it.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

from foothill.backends.selection import backend_for
from foothill.core import attributes, checks
from foothill.core.arguments import Argument, Choice, Data, Flag, optional
from foothill.core.checks import surely
from foothill.core.dtypes import FLOAT64, FLOATS
from foothill.core.errors import MISSING, AclError
from foothill.core.float_mode import standard_floats
from foothill.core.operator import Launch, Operator, Output, Result
from foothill.core.products import Page, Product
from foothill.core.shortcut import entry
from foothill.core.tensor import Array, Shape, Spec
from foothill.ops import upsample_nearest3d_bounds

PAGE = Page(
    "UpsampleNearest3dBackward", supported=("950", "a3", "a2", "training"), unlisted=("350",)
)

# For each layout, the axes that hold N, C, D, H and W.
LAYOUTS = {"NCDHW": (0, 1, 2, 3, 4), "NDHWC": (0, 4, 1, 2, 3)}
CHANNELS_LAST = (0, 2, 3, 4, 1)

_LARGEST_SIZE = 2**20
_MEMORY_LIMIT = 60 * 2**30

# On the CPU, longer tables are made afresh for each call, so that the caches stay small.
_MOST_KEPT_SPANS = 4096


class Sizes(Argument[Shape]):
    """D, H and W; one size for all three; or five sizes in the layout's order."""

    schema = "SymInt[]"

    def read(self, name: str, value: Any) -> Shape:
        if attributes.is_sequence(value):
            return attributes.integers(name, value, [3, 5])
        return (attributes.integer(name, value),) * 3


class Scales(Argument[tuple[float, ...]]):
    """For D, H and W, or one for all three. None, 0 or less means that an axis has none."""

    schema = "float[]"

    def read(self, name: str, value: Any) -> tuple[float, ...]:
        if not attributes.is_sequence(value):
            return (attributes.real(name, value),) * 3
        entries = enumerate(attributes.sequence(name, value, [3]))
        return tuple([0.0 if s is None else attributes.real(f"{name}[{i}]", s) for i, s in entries])


class _Resampling(Operator):
    """What the two directions share."""

    page = PAGE
    is_forward: ClassVar[bool]
    # The names of the input, of the result's size and of the result.
    roles: ClassVar[tuple[str, str, str]]

    scales = optional(Scales())
    layout = Choice(*LAYOUTS)
    page_bounds = Flag()  # see upsample_nearest3d_bounds

    @property
    def source(self) -> Spec:
        source: Spec = getattr(self, self.roles[0])
        return source

    def _named_scales(self) -> list[tuple[str, float]]:
        return [(self.called(f"scales[{i}]"), s) for i, s in enumerate(self.scales or [0.0] * 3)]

    def _scaled_sizes(self, sizes: Shape) -> Shape:
        for size, (name, scale) in zip(sizes, self._named_scales(), strict=True):
            if scale <= 0 or surely(size * scale < 1) or surely(size * scale >= _LARGEST_SIZE + 1):
                raise AclError(
                    f"{name} is {scale or 'not given'}; without output_size it must take size "
                    f"{size} to one from 1 to 2^20"
                )
        return tuple(
            math.floor(n * s) for n, (_, s) in zip(sizes, self._named_scales(), strict=True)
        )

    def _result_shape(self) -> Shape:
        source, axes = self.source, LAYOUTS[self.layout][2:]
        name, sizes = self.called(self.roles[1]), getattr(self, self.roles[1])
        sizes = sizes or self._scaled_sizes(source.permuted(axes).shape)
        spatial = sizes if len(sizes) == 3 else [sizes[axis] for axis in axes]
        if any(surely(size < 1) or surely(size > _LARGEST_SIZE) for size in spatial):
            raise AclError(f"{name} is {sizes}; each size must be from 1 to 2^20")
        shape = (*source.shape[: axes[0]], *spatial, *source.shape[axes[2] + 1 :])
        if len(sizes) == 5 and checks.differ(sizes, shape):
            raise AclError(f"{name} is {sizes}; its N and C must be {source.name}'s, as in {shape}")
        return shape

    def rule(self) -> dict[str, Result]:
        source, axes = self.source, LAYOUTS[self.layout]
        if getattr(self, self.roles[1]) is None and self.scales is None:
            raise AclError("output_size (or scales) is missing; one of them is required", MISSING)
        check_volume(source)
        for name, scale in self._named_scales():
            if not math.isfinite(scale):
                raise AclError(f"{name} is {scale}; it must be finite")
        if any(surely(size == 0) for size in source.shape[1:]):
            raise AclError(f"{source.name} has shape {source.shape}; it must not be empty")
        result = source._replace(name="the result", shape=self._result_shape())
        small, large = (source, result) if self.is_forward else (result, source)
        _check_size_limits(small, large, axes)
        for axis, (name, scale) in zip(axes[2:], self._named_scales(), strict=True):
            check_scale(small.shape[axis], large.shape[axis], scale, name)
        return {self.roles[2]: Result(source.dtype, result.shape)}

    def limits(self, product: Product) -> None:
        if surely((source := self.source).size == 0):
            raise AclError(
                f"{source.name} has shape {source.shape}; {product} refuses an empty one"
            )

    def batch_axes(self) -> Shape:
        return LAYOUTS[self.layout][:2]

    def for_any_batch(self) -> dict[str, Any]:
        sizes, axes = getattr(self, self.roles[1]), LAYOUTS[self.layout][2:]
        return {self.roles[1]: [sizes[axis] for axis in axes]} if sizes and len(sizes) == 5 else {}

    def memory_order(self) -> Shape:
        return CHANNELS_LAST if self.layout == "NCDHW" and _is_channels_last(self.source) else ()

    def kernel(self) -> Launch:
        axes, backend = LAYOUTS[self.layout], backend_for(self.source)
        source, target = self.source.permuted(axes), getattr(self, self.roles[2]).permuted(axes)
        small, large = (source, target) if self.is_forward else (target, source)

        @standard_floats
        def with_tables() -> Launch:
            spans = [
                upsample_nearest3d_bounds.spans(i, o, scale, self.page_bounds, self.is_forward)
                for i, o, (_, scale) in zip(
                    small.shape[2:], large.shape[2:], self._named_scales(), strict=True
                )
            ]
            return backend.upsample(source, target, spans, copies_bits=self.is_forward)

        if not source.device.startswith("cuda") and sum(target.shape[2:]) > _MOST_KEPT_SPANS:
            return Launch(lambda *addresses: with_tables().run(*addresses), (source, target))
        return with_tables()


class UpsampleNearest3d(_Resampling):
    name, is_forward, roles = "upsample_nearest3d", True, ("x", "output_size", "out")

    x = Data()
    output_size = optional(Sizes())
    out = Output()


class UpsampleNearest3dBackward(_Resampling):
    name, is_forward = "upsample_nearest3d_backward", False
    roles = "grad_out", "input_size", "grad_input"
    page_names = {
        "grad_out": "gradOut",
        "input_size": "inputSize",
        **{f"scales[{index}]": f"scales{axis}" for index, axis in enumerate("DHW")},
        "grad_input": "gradInput",
    }

    grad_out = Data()
    input_size = Sizes()
    grad_input = Output()


def check_volume(spec: Spec) -> None:
    checks.dtype_in(spec, (*FLOATS, FLOAT64))
    checks.rank_in(spec, 5, 5)


def _is_channels_last(spec: Spec) -> bool:
    """Whether the channels lie closest together, as PyTorch judges a memory format."""
    steps = [spec.strides[axis] for axis in CHANNELS_LAST if spec.shape[axis] > 1]
    return bool(spec.shape[1] > 1) and all(a >= b > 0 for a, b in itertools.pairwise([*steps, 1]))


def _check_size_limits(small: Spec, large: Spec, axes: Shape) -> None:
    """The page states these for every product."""
    for spec in (large, small):
        if any(surely(size > _LARGEST_SIZE) for size in spec.shape):
            raise AclError(f"{spec.name} has shape {spec.shape}; no size may exceed 2^20")
    (n, c, d, h, w), (_, _, od, oh, ow) = small.permuted(axes).shape, large.permuted(axes).shape
    if surely(n * c * od * oh >= 2**31):
        raise AclError(f"{large.name} has shape {large.shape}; N * C * D * H must be under 2^31")
    if surely(h * w >= 2**31):
        raise AclError(f"{small.name} has shape {small.shape}; H * W must be under 2^31")
    memory = 4 * n * c * (od * oh * ow + d * h * w + od * oh * w + od * h * w)
    if surely(memory >= _MEMORY_LIMIT):
        raise AclError(
            f"{large.name} of shape {large.shape} and {small.name} of shape {small.shape} take "
            f"{memory / 2**30:.1f} GB by the page's formula; they must take under 60 GB"
        )


def check_scale(small: int, large: int, scale: float, name: str) -> None:
    # A scale that went through float32 may fall just short of a whole size.
    exact, generous = small * scale, small * scale * (1 + 2**-22)
    if scale > 0 and (surely(exact >= large + 1) or surely(generous < large)):
        raise AclError(
            f"{name} is {scale}, which takes size {small} to {exact:.9g}; "
            f"rounded down, that must be the upsampled size, {large}"
        )


_forward, _backward = entry(UpsampleNearest3d), entry(UpsampleNearest3dBackward)


def upsample_nearest3d(
    x: Array,
    output_size: int | Sequence[int] | None = None,
    *,
    scales: float | Sequence[float | None] | None = None,
    layout: str = "NCDHW",
    out: Array | None = None,
) -> Array:
    """out[o] = x[min(floor(o / scale), I - 1)] along D, H and W, as PyTorch's nearest mode.

    Args:
        x: five dimensions in `layout`'s order; float16, bfloat16, float32 or float64.
        output_size: (D, H, W), one size for all three, or five sizes in `layout`'s order.
        scales: for D, H and W, or one for all three. Give these, or output_size, or both if they
            agree.
        layout: "NCDHW" or "NDHWC".
        out: where to write the result; by default a new array.

    Returns:
        Like x, with the new D, H and W.
    """
    return _forward(scales, layout, False, x, output_size, out)[0]


def upsample_nearest3d_backward(
    grad_out: Array,
    input_size: int | Sequence[int],
    *,
    scales: float | Sequence[float | None] | None = None,
    layout: str = "NCDHW",
    out: Array | None = None,
) -> Array:
    """grad_input[i] = sum of grad_out[o] for ceil(i * scale) <= o < ceil((i + 1) * scale).

    That holds along each of D, H and W.

    Args:
        grad_out: five dimensions in `layout`'s order; float16, bfloat16, float32 or float64.
        input_size: (D, H, W), one size for all three, or five sizes in `layout`'s order.
        scales: for D, H and W, or one for all three. A missing one is the ratio of the sizes.
        layout: "NCDHW" or "NDHWC".
        out: where to write the result, over what it holds; by default a new array.

    Returns:
        grad_input: like grad_out, with input_size's D, H and W.
    """
    return _backward(scales, layout, True, grad_out, input_size, out)[0]
