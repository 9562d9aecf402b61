"""A call's autograd kernel: its backward, or a node that refuses to be differentiated.

foothill.torch.autograd serves operators whose tensors are positional and are only read. These calls
also take lists and keyword-only tensors, and some work in place.
"""

import contextvars
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd.function import _SingleLevelFunction

from foothill.composite.by_name import Arguments
from foothill.composite.declaration import Composite
from foothill.core import violations
from foothill.core.errors import AclError
from foothill.npu.calls.overload import OVERLOADS, Overload
from foothill.npu.calls.packets import packet_of
from foothill.npu.device import fused
from foothill.torch.autograd import refuse_forward_mode

# Holds the operators that are foothill's own business, and no part of torch_npu.
private_library = torch.library.Library("foothill_npu", "DEF")


def _refuse(grad: Tensor, message: str, size: list[int], dtype: torch.dtype) -> Tensor:
    raise AclError(message)


# The refusal is an operator because torch.compile traces a backward pass that may never run.
private_library.define(
    "refuse(Tensor grad, str message, SymInt[] size, ScalarType dtype) -> Tensor"
)
private_library.impl("refuse", _refuse, "CompositeExplicitAutograd")
private_library.impl("refuse", torch.library.fallthrough_kernel, "Autograd")


def _refuse_later(grad: Tensor, message: str, size: list[int], dtype: torch.dtype) -> Tensor:
    if not torch._subclasses.fake_tensor.is_fake(grad):
        raise AclError(message)
    return grad.new_empty(size, dtype=dtype)


torch.library.register_fake("foothill_npu::refuse", _refuse_later, lib=private_library)


def _note_inputs(ctx: Any, overload: Overload, inputs: list[tuple[str, Tensor]]) -> None:
    ctx.overload, ctx.inputs = overload, [(name, x.shape, x.dtype) for name, x in inputs]


def _gradients(ctx: Any, grad: Tensor, found: dict[str, Tensor | None]) -> list[Tensor | None]:
    """A gradient for each tensor argument. One that is needed but was not found is refused."""
    gradients: list[Tensor | None] = []
    needed = ctx.needs_input_grad[-len(ctx.inputs) :]
    for (name, shape, dtype), is_needed in zip(ctx.inputs, needed, strict=True):
        if is_needed and name not in found:
            message = (
                f"{ctx.overload.name} has no backward for {name}, so a device cannot train this"
            )
            gradients.append(torch.ops.foothill_npu.refuse(grad, message, shape, dtype))
        else:
            gradient = found[name] if is_needed else None
            gradients.append(None if gradient is None else gradient.to(dtype))
    return gradients


class _Differentiated(_SingleLevelFunction):
    """Unlike torch.autograd.Function, this base serves inside the dispatcher under torch.func."""

    @staticmethod
    def forward(
        ctx: Any, overload: Overload, arguments: Arguments, run: Callable[[], Any], *_: Any
    ) -> Any:
        with torch.enable_grad():  # for the outer levels of nested torch.func transforms
            returned = run()
        results = tuple(returned) if isinstance(returned, list | tuple) else (returned,)
        _note_inputs(ctx, overload, list(overload.tensors(arguments)))
        # Zeros for the results that nobody used would take the device's memory.
        ctx.set_materialize_grads(False)
        if overload.composite.backward:
            ctx.mark_non_differentiable(*[x for x in results[1:] if isinstance(x, Tensor)])
            _save(ctx, overload, arguments, results)
        return results

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        overload, grad = ctx.overload, next((grad for grad in grads if grad is not None), None)
        if grad is None:
            return (None,) * len(ctx.needs_input_grad)
        if not overload.composite.backward:
            return None, None, None, *_gradients(ctx, grad, {})
        needed = zip(ctx.inputs, ctx.needs_input_grad[3:], strict=True)
        wanted = {name for (name, *_), is_needed in needed if is_needed}
        arguments = {**_saved(ctx), "grad": grads[0], "wanted": wanted, "invoke": _invoke}

        def steps() -> list[Tensor | None]:
            overload.obey(overload.composite.backward_limits, arguments, grad.device, ctx.place)
            with torch._C._DisableAutocast():
                return _gradients(ctx, grad, overload.composite.backward(arguments))

        gradients = ctx.context.copy().run(fused.run, steps, grad.device)
        if torch.is_grad_enabled() and arguments["results"]:
            sources = [x for x in (grad, *arguments.values()) if isinstance(x, Tensor)]
            gradients = [
                None if x is None else _LastDerivative.apply(x, overload.name, *sources)  # type: ignore[no-untyped-call]
                for x in gradients
            ]
        return None, None, None, *gradients


class _LastDerivative(torch.autograd.Function):
    """Refuses to differentiate a gradient that was computed from a call's saved results.

    Autograd takes those for constants, so a second derivative would be silently wrong.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(gradient: Tensor, name: str, *_: Tensor) -> Tensor:
        return gradient.detach()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.call_name = inputs[1]

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> Any:
        raise AclError(f"{ctx.call_name} has no second derivative")


def _invoke(composite: Composite, **arguments: Any) -> Any:
    """Through the composite's operator, so that a traced backward has one node for it."""
    overload = next(overload for overload in OVERLOADS.values() if overload.composite is composite)
    return packet_of(overload)(**arguments)


def _save(ctx: Any, overload: Overload, arguments: Arguments, results: tuple[Any, ...]) -> None:
    """Keeps what the backward names. Tensors go through autograd, for checkpointing's sake."""
    assert overload.composite.backward
    names = {
        *overload.composite.backward.names,
        *(name for limit in overload.composite.backward_limits for name in limit.holds.names),
    }
    kept: dict[str | int, Any] = {name: arguments[name] for name in overload.names if name in names}
    kept.update(enumerate(results if "results" in names else ()))
    ctx.tensor_keys = [key for key, value in kept.items() if isinstance(value, Tensor)]
    ctx.save_for_backward(*[kept.pop(key) for key in ctx.tensor_keys])
    ctx.others = kept
    # The backward obeys the product that `foothill.product` chose for the forward.
    ctx.context = contextvars.copy_context()
    # The line to change, if the backward violates a limit, is the one that made this call.
    ctx.place = violations.caller() if overload.composite.backward_limits else None


def _saved(ctx: Any) -> dict[str, Any]:
    kept = {**ctx.others, **dict(zip(ctx.tensor_keys, ctx.saved_tensors, strict=True))}
    results = [kept.pop(index) for index in sorted(key for key in kept if isinstance(key, int))]
    return {**kept, "results": results}


class _Overwritten(torch.autograd.Function):
    """Records that a call with no backward has written to a tensor."""

    @staticmethod
    def forward(ctx: Any, target: Tensor, overload: Overload, inputs: Any, *_: Tensor) -> Tensor:
        _note_inputs(ctx, overload, inputs)
        ctx.mark_dirty(target)
        return target

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        return None, None, None, *_gradients(ctx, grads[0], {})


def _any_requires_grad(values: Sequence[Any]) -> bool:
    for value in values:
        if isinstance(value, Tensor):
            if value.requires_grad:
                return True
        elif isinstance(value, (list, tuple)) and _any_requires_grad(value):
            return True
    return False


def needs_gradient(values: Sequence[Any]) -> bool:
    refuse_forward_mode()
    return torch.is_grad_enabled() and _any_requires_grad(values)


def record(overload: Overload, arguments: Arguments, run: Callable[[], Any]) -> Any:
    """Returns what `run` does, which computes the call, and records that for a backward pass."""
    if overload.written:
        return _run_in_place(overload, arguments, run)
    tensors = [tensor for _, tensor in overload.tensors(arguments)]
    with enable_single_level_autograd_function():
        results = _Differentiated.apply(overload, arguments, run, *tensors)  # type: ignore[attr-defined]
    returns = overload.schema.returns
    if len(returns) > 1:
        return results
    return list(results) if isinstance(returns[0].type, torch.ListType) else results[0]


def _run_in_place(overload: Overload, arguments: Arguments, run: Callable[[], Any]) -> Any:
    inputs = [
        (name, tensor) for name, tensor in overload.tensors(arguments) if tensor.requires_grad
    ]
    for name, tensor in inputs:
        if name in overload.written and (tensor if tensor._base is None else tensor._base).is_leaf:
            raise AclError(f"{name} requires a gradient, and would be written; use torch.no_grad()")
    run()
    for target in (arguments[name] for name in overload.written):
        if target.is_floating_point():
            tracked = [tensor for _, tensor in inputs]
            _Overwritten.apply(target, overload, inputs, *tracked)  # type: ignore[no-untyped-call]
    return overload.written_results(arguments)
