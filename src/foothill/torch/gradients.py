"""Each operator's backward. All are built from differentiable operators, so they nest."""

import math
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from foothill.core.errors import AclError
from foothill.core.operator import Operator
from foothill.ops.add_rms_norm_quant import AddRmsNormQuant
from foothill.ops.dynamic_quant import AddRmsNormDynamicQuant
from foothill.ops.exp_segsum import ExpSegsum, ExpSegsumBackward
from foothill.ops.norm import Norm, Normf, NormfOfOneLength
from foothill.ops.rms_norm import AddRmsNorm, RmsNorm, RmsNormBackward, row_shape
from foothill.ops.rotary import Rotary, RotaryBackward
from foothill.ops.swiglu import Swiglu, SwigluBackward
from foothill.ops.upsample_nearest3d import UpsampleNearest3d, UpsampleNearest3dBackward
from foothill.torch import autograd, calls

# It takes the forward call and each output's gradient, and gives the inputs' gradients by name.
# Of several outputs, one that was not used has None for its gradient.
Formula: TypeAlias = Callable[..., Mapping[str, Tensor | None]]


class _Gradient(NamedTuple):
    formula: Formula
    saved: Sequence[str]
    saved_for: Mapping[str, str] = {}


_GRADIENTS: dict[type[Operator], _Gradient] = {}


def _gradient_of(
    operator: type[Operator], saves: Sequence[str] = (), **saves_for: str
) -> Callable[[Formula], None]:
    """The formula sees the attributes, the tensors named in `saves`, and every input's `shapes`.

    With `cos="x"`, x is saved only if cos needs a gradient, and is None otherwise.
    """
    return lambda formula: _GRADIENTS.update({operator: _Gradient(formula, saves, saves_for)})


def register(operator: type[Operator]) -> None:
    def missing(*_: Any) -> Mapping[str, Tensor | None]:
        raise AclError(f"{operator.name} has no gradient; call it under torch.no_grad()")

    formula, always, saved_for = _GRADIENTS.get(operator, _Gradient(missing, ()))
    saved = [*always, *dict.fromkeys(saved_for.values())]

    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        values = calls.by_name(operator, inputs)
        results = dict(zip(operator.outputs, calls.as_list(output), strict=True))
        kept = {*always, *(name for user, name in saved_for.items() if values[user].requires_grad)}
        ctx.save_for_backward(*[(values | results)[n] if n in kept else None for n in saved])
        ctx.attributes = {name: v for name, v in values.items() if name not in operator.inputs}
        ctx.shapes = {name: v.shape for name, v in values.items() if isinstance(v, Tensor)}
        outputs = operator.outputs.items()
        ctx.mark_non_differentiable(
            *[results[n] for n, declared in outputs if not declared.has_gradient]
        )
        ctx.set_materialize_grads(False)

    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        if all(grad is None for grad in grads):
            return ()
        tensors = dict(zip(saved, ctx.saved_tensors, strict=True))
        found = formula(SimpleNamespace(**ctx.attributes, **tensors, shapes=ctx.shapes), *grads)
        return tuple(found.get(name) for name in operator.arguments)

    autograd.register_backward(calls.overload(operator), backward, setup_context)


def _apply(operator: type[Operator], **values: Any) -> Any:
    """Gradients skip the product's checks, which the forward passed."""
    return calls.as_returned(calls.invoke(operator, values, obeys_product=False))


@_gradient_of(AddRmsNormQuant)
def _(call: Any, grad_y1: None, grad_y2: None, grad_x: Tensor) -> dict[str, Tensor]:
    return {"x1": grad_x, "x2": grad_x}


@_gradient_of(AddRmsNormDynamicQuant)
def _(call: Any, grad_y: None, grad_scales: None, grad_x: Tensor) -> dict[str, Tensor]:
    return {"x1": grad_x, "x2": grad_x}


def _through_rms_norm(
    call: Any, x: Tensor, grad_y: Tensor | None, grad_rstd: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The gradients of x, which is float32, and of gamma."""
    gamma, rstd, row = call.gamma, call.rstd, row_shape(tuple(call.gamma.shape))
    row_axes = tuple(range(-len(row), 0))
    grad_y = torch.zeros_like(x) if grad_y is None else grad_y.float()
    x_hat, grad_x_hat = x * rstd, grad_y * gamma.reshape(row)
    projection = (grad_x_hat * x_hat).mean(row_axes, keepdim=True)
    if grad_rstd is not None:
        projection = projection + grad_rstd * rstd / math.prod(row)
    grad_gamma = (grad_y * x_hat).sum_to_size(row).reshape(gamma.shape)
    return (grad_x_hat - x_hat * projection) * rstd, grad_gamma.to(gamma.dtype)


@_gradient_of(RmsNorm, saves=["x", "gamma", "rstd"])
def _(call: Any, grad_y: Tensor | None, grad_rstd: Tensor | None) -> dict[str, Tensor]:
    if grad_rstd is None:
        saved = {"x": call.x, "gamma": call.gamma, "rstd": call.rstd}
        grad_x, grad_gamma = _apply(RmsNormBackward, grad_y=grad_y, **saved)
    else:
        grad_x, grad_gamma = _through_rms_norm(call, call.x.float(), grad_y, grad_rstd)
    return {"x": grad_x.to(call.x.dtype), "gamma": grad_gamma}


@_gradient_of(RmsNormBackward, saves=["grad_y", "x", "gamma", "rstd"])
def _(call: Any, for_x: Tensor | None, for_gamma: Tensor | None) -> dict[str, Tensor]:
    """Its results are (u - x_hat * mean(u * x_hat)) * rstd, with u = grad_y * gamma, and the sum of
    grad_y * x_hat.
    """
    row, rstd = row_shape(tuple(call.gamma.shape)), call.rstd
    row_axes = tuple(range(-len(row), 0))
    x, grad_y, gamma = call.x.float(), call.grad_y.float(), call.gamma.reshape(row)
    for_x = torch.zeros_like(x) if for_x is None else for_x.float()
    for_gamma = torch.zeros_like(gamma) if for_gamma is None else for_gamma.reshape(row)
    x_hat, u, scaled = x * rstd, grad_y * gamma, for_x * rstd
    projection, for_projection = (
        (term * x_hat).mean(row_axes, keepdim=True) for term in (u, scaled)
    )
    for_u = scaled - x_hat * for_projection
    for_x_hat = for_gamma * grad_y - scaled * projection - u * for_projection
    for_rstd = for_x * (u - x_hat * projection) + for_x_hat * x
    return {
        "grad_y": (for_u * gamma + for_gamma * x_hat).to(call.x.dtype),
        "x": (for_x_hat * rstd).to(call.x.dtype),
        "gamma": (for_u * grad_y).sum_to_size(row).reshape(call.gamma.shape).to(gamma.dtype),
        # Its terms cancel, so a float32 sum of a wide row would depend on their order.
        "rstd": for_rstd.sum(row_axes, keepdim=True, dtype=torch.float64).float(),
    }


@_gradient_of(AddRmsNorm, saves=["x1", "x2", "gamma", "rstd"])
def _(call: Any, grad_y: Any, grad_rstd: Any, grad_x: Tensor | None) -> dict[str, Tensor]:
    grad_sum, grad_gamma = _through_rms_norm(call, call.x1.float() + call.x2, grad_y, grad_rstd)
    grad_sum = (grad_sum if grad_x is None else grad_sum + grad_x).to(call.x1.dtype)
    return {"x1": grad_sum, "x2": grad_sum, "gamma": grad_gamma}


@_gradient_of(Swiglu, saves=["x"])
def _(call: Any, grad: Tensor) -> dict[str, Tensor]:
    return {"x": _apply(SwigluBackward, grad_y=grad, x=call.x, axis=call.axis)}


@_gradient_of(SwigluBackward, saves=["grad_y", "x"])
def _(call: Any, grad: Tensor) -> dict[str, Tensor]:
    (a, b), (for_a, for_b) = (whole.float().tensor_split(2, call.axis) for whole in (call.x, grad))
    sigmoid = a.sigmoid()
    slope = sigmoid * (1 + a * (1 - sigmoid))
    curvature = sigmoid * (1 - sigmoid) * (2 + a * (1 - 2 * sigmoid))
    halves = [for_a * b * curvature + for_b * slope, for_a * slope]
    return {
        "grad_y": (for_a * b * slope + for_b * a * sigmoid).to(grad.dtype),
        "x": torch.cat([half * call.grad_y for half in halves], call.axis).to(grad.dtype),
    }


def table_gradients(
    x: Tensor, grad_y: Tensor, cos: Tensor, sin: Tensor, mode: str
) -> dict[str, Tensor]:
    """Of y = x * cos + turn(x) * sin."""
    x = x.float()
    if mode == "half":
        a, b = x.tensor_split(2, -1)
        turned = torch.cat([-b, a], -1)
    else:
        turned = torch.stack([-x[..., 1::2], x[..., ::2]], -1).reshape(x.shape)
    return {
        "cos": (grad_y * x).sum_to_size(cos.shape).to(cos.dtype),
        "sin": (grad_y * turned).sum_to_size(sin.shape).to(sin.dtype),
    }


@_gradient_of(Rotary, saves=["cos", "sin"], cos="x", sin="x")
def _(call: Any, grad: Tensor) -> dict[str, Tensor]:
    tables = {"cos": call.cos, "sin": call.sin, "mode": call.mode}
    found = {} if call.x is None else table_gradients(call.x, grad, **tables)
    return {"x": _apply(RotaryBackward, grad_y=grad, **tables), **found}


@_gradient_of(RotaryBackward, saves=["cos", "sin"], cos="grad_y", sin="grad_y")
def _(call: Any, grad: Tensor) -> dict[str, Tensor]:
    tables = {"cos": call.cos, "sin": call.sin, "mode": call.mode}
    found = {} if call.grad_y is None else table_gradients(grad, call.grad_y, **tables)
    return {"grad_y": _apply(Rotary, x=grad, **tables), **found}


def _same_mapping(call: Any) -> dict[str, Any]:
    """With the same bounds, each direction of upsampling is exactly the other's transpose."""
    return {"scales": call.scales, "layout": call.layout, "page_bounds": call.page_bounds}


@_gradient_of(UpsampleNearest3d)
def _(call: Any, grad: Tensor) -> dict[str, Tensor]:
    size, mapping = call.shapes["x"], _same_mapping(call)
    return {"x": _apply(UpsampleNearest3dBackward, grad_out=grad, input_size=size, **mapping)}


@_gradient_of(UpsampleNearest3dBackward)
def _(call: Any, grad: Tensor) -> dict[str, Tensor]:
    size, mapping = call.shapes["grad_out"], _same_mapping(call)
    return {"grad_out": _apply(UpsampleNearest3d, x=grad, output_size=size, **mapping)}


@_gradient_of(ExpSegsum, saves=["out"])
def _(call: Any, grad: Tensor) -> dict[str, Tensor]:
    return {"x": _apply(ExpSegsumBackward, grad_output=grad, output=call.out)}


@_gradient_of(ExpSegsumBackward, saves=["grad_output", "output"])
def _(call: Any, grad: Tensor) -> dict[str, Tensor]:
    # The term at [i, j] went into every result from j + 1 to i.
    grad_terms = grad.float().unsqueeze(-1).expand(*grad.shape, grad.shape[-1]).tril(-1).cumsum(-2)
    return {
        "grad_output": (grad_terms * call.output.tril(-1)).to(grad.dtype),
        "output": (grad_terms * call.grad_output.tril(-1)).to(grad.dtype),
    }


def _nonzero(norms: Tensor) -> Tensor:
    """Dividing by this makes the gradient at zero 0, as PyTorch's is."""
    return norms.masked_fill(norms == 0, torch.inf)


def _unit_lines(a: Tensor, norms: Tensor, axis: int) -> Tensor:
    """a over its norms. A norm that has overflowed or lost its digits is taken again, rescaled."""
    norms = norms.detach().unsqueeze(axis)
    scaled = (
        a
        * torch.where(
            norms > 2.0**100, 2.0**-64, torch.where(norms < 2.0**-100, 2.0**64, 1)
        ).float()
    )
    return scaled / _nonzero(_apply(Norm, a=scaled, axis=axis)).unsqueeze(axis)


@_gradient_of(Norm, saves=["a", "out"])
def _(call: Any, grad: Tensor) -> dict[str, Tensor]:
    return {"a": _unit_lines(call.a, call.out, call.axis) * grad.unsqueeze(call.axis)}


@_gradient_of(NormfOfOneLength, saves=["a", "out"])
def _(call: Any, grad: Tensor) -> dict[str, Tensor]:
    is_counted = torch.arange(call.a.shape[0], device=grad.device) < torch.sym_max(call.n, 1)
    return {
        "a": (_unit_lines(call.a.where(is_counted, 0), call.out, 0) * grad).where(is_counted, 0)
    }


@_gradient_of(Normf, saves=["a", "n"])
def _(call: Any, grad: Tensor) -> dict[str, Tensor]:
    def sums_from_each_place_on(terms: Tensor) -> Tensor:
        """An element is in every prefix that ends at it or later."""
        return terms.new_zeros(call.a.shape).scatter_add(0, ends, terms).flip(0).cumsum(0).flip(0)

    ends = call.n.long().reshape(-1).clamp_min(1) - 1
    # In float64 no square overflows. What lies past the longest prefix may be anything.
    a = call.a.where(sums_from_each_place_on(torch.ones_like(ends)) > 0, 0).double()
    shares = grad.reshape(-1) * _nonzero(a.square().cumsum(0)[ends]).rsqrt()
    return {"a": (a * sums_from_each_place_on(shares)).float()}
