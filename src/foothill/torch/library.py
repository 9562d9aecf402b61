"""torch.ops.foothill: each operator's schema, its kernel, and the fake that gives its shapes.

The schemas are private. Kernels make every check when they run, the product's too, so a compiled
graph needs no guard for either.
"""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.autograd import forward_ad

from foothill.core import products
from foothill.core.errors import AclError
from foothill.core.shortcut import shortcut
from foothill.core.tensor.pytorch import STORAGE
from foothill.ops import add_rms_norm_quant, exp_segsum, hifloat8, norm, quantize, rms_norm
from foothill.ops import upsample_nearest3d as upsample

Function: TypeAlias = Callable[..., Any]

_library = torch.library.Library("foothill", "DEF")


def _plain(value: Any) -> Any:
    """A subclass that got this far adds nothing to its memory."""
    is_subclass = isinstance(value, Tensor) and type(value) not in (Tensor, torch.nn.Parameter)
    return value.as_subclass(Tensor) if is_subclass else value


def refuse_forward_mode() -> None:
    """PyTorch would take a custom operator's tangent to be zero."""
    if forward_ad._current_level >= 0:
        raise AclError(
            "an argument may have a forward-mode tangent; only reverse mode is supported"
        )


def _define(schema: str, kernel: Function) -> Callable[[Function], Function]:
    """Decorates the fake."""
    name = _library.define(schema, tags=[torch.Tag.pt2_compliant_tag])

    def guarded(*args: Any) -> Any:
        refuse_forward_mode()
        return kernel(*map(_plain, args))

    for device in ("CPU", "CUDA"):
        _library.impl(name, guarded, device)
    register: Callable[[Function], Function] = torch.library.register_fake(f"foothill::{name}")
    return register


def _only_result(prepare: Function) -> Function:
    run = shortcut(prepare)
    return lambda *args: run(*args)[0]


def normalised_rank(gamma: Tensor) -> int:
    return len(add_rms_norm_quant.without_leading_ones(tuple(gamma.shape)))


_run_quant, _run_rms_norm = shortcut(add_rms_norm_quant.prepare), shortcut(rms_norm.prepare)
_run_segsum_backward = _only_result(exp_segsum.prepare_backward)
_run_upsample, _run_page = map(_only_result, (upsample.prepare_forward, upsample.prepare_backward))
_run_part = _only_result(upsample.prepare_part)


def _is_number(parameter: Tensor | None) -> bool:
    return parameter is not None and parameter.dtype == torch.float64 and parameter.ndim == 0


def _quant_kernel(*args: Any) -> tuple[Tensor, ...]:
    epsilon, div_mode, dtype, rounding, axis = args[8:]
    parameters = [each.item() if _is_number(each) else each for each in args[4:8]]
    y1, y2, x = _run_quant((*args[:4], *parameters), epsilon, div_mode, dtype, rounding, None, axis)
    # The codes leave as bytes, which autograd and PyTorch's tools can handle, unlike 8-bit floats.
    return x, y1.view(torch.uint8), (y1.new_empty(0) if y2 is None else y2).view(torch.uint8)


@_define(
    "add_rms_norm_quant(Tensor x1, Tensor x2, Tensor gamma, Tensor? beta, "
    "Tensor? scales1, Tensor? zero_points1, Tensor? scales2, Tensor? zero_points2, "
    "float epsilon, bool div_mode, str dtype, str rounding, int axis) -> (Tensor, Tensor, Tensor)",
    _quant_kernel,
)
def _(x1: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    scales2 = rest[5]
    y2 = x1.new_empty(0 if scales2 is None else x1.shape, dtype=torch.uint8)
    return x1.new_empty(x1.shape), x1.new_empty(x1.shape, dtype=torch.uint8), y2


def _rms_norm_kernel(*args: Any) -> tuple[Tensor, ...]:
    y, _, x, rstd = _run_rms_norm(*args)
    return y, rstd, y.new_empty(0) if x is None else x


@_define(
    "rms_norm(Tensor x1, Tensor? x2, Tensor gamma, float epsilon) -> (Tensor, Tensor, Tensor)",
    _rms_norm_kernel,
)
def _(x1: Tensor, x2: Tensor | None, gamma: Tensor, epsilon: float) -> tuple[Tensor, ...]:
    rank = normalised_rank(gamma)
    rstd = x1.new_empty((*x1.shape[:-rank], *[1] * rank), dtype=torch.float32)
    return x1.new_empty(x1.shape), rstd, x1.new_empty(0 if x2 is None else x1.shape)


@_define(
    "quantize(Tensor x, Tensor scales, Tensor? zero_points, str dtype, int axis, bool div_mode) "
    "-> Tensor",
    _only_result(quantize.prepare),
)
def _(x: Tensor, scales: Tensor, zero_points: Tensor | None, dtype: str, *rest: Any) -> Tensor:
    return x.new_empty(x.shape, dtype=STORAGE[dtype])


def _upsample_kernel(*args: Any) -> Any:
    *call, forward, page_bounds, is_part, is_gradient = args
    if is_part:
        return _run_part(*call, forward, page_bounds, is_gradient)
    return (_run_upsample if forward else _run_page)(*call, None)


def spatial_size(source: Tensor, size: Any, scales: Sequence[float], layout: str) -> list[int]:
    """The result's D, H and W, however they were given."""
    axes = upsample.LAYOUTS[layout][2:]
    if size is None:
        return [math.floor(source.shape[axis] * scales[i]) for i, axis in enumerate(axes)]
    return [size[axis] for axis in axes] if len(size) == 5 else list(size)


@_define(
    "upsample_nearest3d(Tensor source, SymInt[]? size, float[] scales, str layout, bool forward, "
    "bool page_bounds, bool is_part, bool is_gradient) -> Tensor",
    _upsample_kernel,
)
def _(source: Tensor, size: Any, scales: Sequence[float], layout: str, *rest: bool) -> Tensor:
    shape, first = list(source.shape), layout.index("D")
    shape[first : first + 3] = spatial_size(source, size, scales, layout)
    stays_last = layout == "NCDHW" and upsample.is_channels_last(source.shape, source.stride())
    memory_format = torch.channels_last_3d if stays_last else torch.contiguous_format
    return torch.empty(shape, dtype=source.dtype, device=source.device, memory_format=memory_format)


@_define(
    "exp_segsum(Tensor x) -> Tensor",
    _only_result(lambda x: exp_segsum.prepare_forward(x, None)),
)
def _(x: Tensor) -> Tensor:
    return x.new_empty((*x.shape, *x.shape[-1:]))


def _segsum_backward_kernel(grad_output: Tensor, output: Tensor, is_gradient: bool) -> Any:
    # The forward has passed its own product, which accepts the backward too.
    with products.product(None) if is_gradient else contextlib.nullcontext():
        return _run_segsum_backward(grad_output, output, None)


@_define(
    "exp_segsum_backward(Tensor grad_output, Tensor output, bool is_gradient) -> Tensor",
    _segsum_backward_kernel,
)
def _(grad_output: Tensor, output: Tensor, is_gradient: bool) -> Tensor:
    return grad_output.new_empty(grad_output.shape[:-1])


@_define(
    "norm(Tensor a, int axis) -> Tensor",
    _only_result(lambda a, axis: norm.prepare_norm(a, axis, None)),
)
def _(a: Tensor, axis: int) -> Tensor:
    return a.new_empty([size for each, size in enumerate(a.shape) if each != axis % a.ndim])


@_define("normf(Tensor a, Tensor n) -> Tensor", _only_result(lambda a, n: norm.prepare_normf(n, a)))
def _(a: Tensor, n: Tensor) -> Tensor:
    return a.new_empty(n.shape)


@_define("hifloat8(Tensor values, bool encodes) -> Tensor", _only_result(hifloat8.prepare))
def _(values: Tensor, encodes: bool) -> Tensor:
    return values.new_empty(values.shape, dtype=torch.uint8 if encodes else torch.float32)
