"""Each operator's backward. All are built from differentiable operators, so they nest."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from foothill.ops.upsample_nearest3d import LAYOUTS
from foothill.torch import library

ops = torch.ops.foothill


def _backward_of(name: str, keep: Callable[..., None]) -> Callable[[library.Function], None]:
    """`keep` takes the context, the inputs and the output. Missing last gradients are None."""

    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.input_count = len(inputs)
        keep(ctx, inputs, output)

    def register(function: library.Function) -> None:
        def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
            results = function(ctx, *grads)
            return *results, *[None] * (ctx.input_count - len(results))

        torch.library.register_autograd(f"foothill::{name}", backward, setup_context=setup_context)

    return register


@_backward_of("add_rms_norm_quant", lambda ctx, *_: ctx.set_materialize_grads(False))
def _(ctx: Any, x: Tensor, y1: None, y2: None) -> tuple[Tensor, Tensor]:
    return x, x


for _name in ("quantize", "hifloat8"):
    _backward_of(_name, lambda ctx, _, output: ctx.mark_non_differentiable(output))(lambda *_: ())


def _keep_rms_norm(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs[:3], output[1])


@_backward_of("rms_norm", _keep_rms_norm)
def _(ctx: Any, grad_y: Tensor, grad_rstd: Tensor, grad_x: Tensor) -> tuple[Tensor | None, ...]:
    x1, x2, gamma, rstd = ctx.saved_tensors
    rank = library.normalised_rank(gamma)
    axes, row = tuple(range(-rank, 0)), gamma.shape[-rank:]
    unit = (x1.float() if x2 is None else x1.float() + x2) * rstd
    pulled = grad_y.float() * gamma.reshape(row)
    along = (pulled * unit).mean(axes, keepdim=True) + grad_rstd * rstd / math.prod(row)
    grad = (pulled - unit * along) * rstd
    grad = (grad if x2 is None else grad + grad_x).to(x1.dtype)
    grad_gamma = (
        (grad_y * unit)[None]
        .sum(tuple(range(x1.ndim - rank + 1)))
        .reshape(gamma.shape)
        .to(gamma.dtype)
    )
    return grad, None if x2 is None else grad, grad_gamma


def _keep_upsample(ctx: Any, inputs: Any, output: Tensor) -> None:
    source, _, scales, layout, forward, page_bounds, *_ = inputs
    size = [source.shape[axis] for axis in LAYOUTS[layout][2:]]
    ctx.transpose = size, scales, layout, not forward, page_bounds, True, True


@_backward_of("upsample_nearest3d", _keep_upsample)
def _(ctx: Any, grad: Tensor) -> tuple[Tensor]:
    return (ops.upsample_nearest3d(grad, *ctx.transpose),)


@_backward_of("exp_segsum", lambda ctx, inputs, output: ctx.save_for_backward(output))
def _(ctx: Any, grad: Tensor) -> tuple[Tensor]:
    return (ops.exp_segsum_backward(grad, *ctx.saved_tensors, True),)


@_backward_of("exp_segsum_backward", lambda ctx, inputs, _: ctx.save_for_backward(*inputs[:2]))
def _(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
    # The term at [i, j] went into every result from j + 1 to i.
    reach = grad.float().unsqueeze(-1).expand(*grad.shape, grad.shape[-1]).tril(-1).cumsum(-2)
    return tuple((reach * other.tril(-1)).to(grad.dtype) for other in ctx.saved_tensors[::-1])


def _keep_norm(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.axis = inputs[1]
    ctx.save_for_backward(inputs[0], output)


def _nonzero(norms: Tensor) -> Tensor:
    """Dividing by this makes the gradient at zero 0, as PyTorch's is."""
    return norms.masked_fill(norms == 0, torch.inf)


@_backward_of("norm", _keep_norm)
def _(ctx: Any, grad: Tensor) -> tuple[Tensor]:
    a, norms = ctx.saved_tensors
    return (a / _nonzero(norms).unsqueeze(ctx.axis) * grad.unsqueeze(ctx.axis),)


@_backward_of("normf", lambda ctx, inputs, output: ctx.save_for_backward(*inputs, output))
def _(ctx: Any, grad: Tensor) -> tuple[Tensor]:
    a, n, norms = ctx.saved_tensors
    last, shares = n.long().flatten().clamp_min(1) - 1, (grad.double() / _nonzero(norms)).flatten()
    # An element is in every prefix that ends at it or later.
    weights = shares.new_zeros(a.shape).index_add(0, last, shares).flip(0).cumsum(0).flip(0)
    reached = last.new_zeros(a.shape).index_fill(0, last, 1).flip(0).cumsum(0).flip(0) > 0
    return ((a.where(reached, 0) * weights).float(),)
