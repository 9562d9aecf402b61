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

from foothill.core.errors import AclError
from foothill.npu import limits
from foothill.npu.calls.by_name import Arguments
from foothill.npu.calls.declaration import Call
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


def _note_inputs(ctx: Any, call: Call, inputs: list[tuple[str, Tensor]]) -> None:
    ctx.call, ctx.inputs = call, [(name, each.shape, each.dtype) for name, each in inputs]


def _gradients(ctx: Any, grad: Tensor, found: dict[str, Tensor | None]) -> list[Tensor | None]:
    """A gradient for each tensor argument. One that is needed but was not found is refused."""
    gradients: list[Tensor | None] = []
    needed = ctx.needs_input_grad[-len(ctx.inputs) :]
    for (name, shape, dtype), is_needed in zip(ctx.inputs, needed, strict=True):
        if is_needed and name not in found:
            message = f"{ctx.call.name} has no backward for {name}, so a device cannot train this"
            gradients.append(torch.ops.foothill_npu.refuse(grad, message, shape, dtype))
        else:
            gradient = found[name] if is_needed else None
            gradients.append(None if gradient is None else gradient.to(dtype))
    return gradients


class _Differentiated(_SingleLevelFunction):
    """Unlike torch.autograd.Function, this base serves inside the dispatcher under torch.func."""

    @staticmethod
    def forward(ctx: Any, call: Call, arguments: Arguments, run: Callable[[], Any], *_: Any) -> Any:
        with torch.enable_grad():  # for the outer levels of nested torch.func transforms
            returned = run()
        results = tuple(returned) if isinstance(returned, list | tuple) else (returned,)
        _note_inputs(ctx, call, list(call.tensors(arguments)))
        # Zeros for the results that nobody used would take the device's memory.
        ctx.set_materialize_grads(False)
        if call.backward:
            others = [each for i, each in enumerate(results) if i not in call.differentiable]
            ctx.mark_non_differentiable(*[each for each in others if isinstance(each, Tensor)])
            _save(ctx, call, arguments, results)
        return results

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        call, grad = ctx.call, next((grad for grad in grads if grad is not None), None)
        if grad is None:
            return (None,) * len(ctx.needs_input_grad)
        if not call.backward:
            return None, None, None, *_gradients(ctx, grad, {})
        needed = zip(ctx.inputs, ctx.needs_input_grad[3:], strict=True)
        wanted = {name for (name, *_), is_needed in needed if is_needed}
        arguments = {**_saved(ctx), "grad": grads[0], "grads": grads, "wanted": wanted}

        def steps() -> list[Tensor | None]:
            call.meet_limits(call.backward_limits, arguments, grad.device, ctx.place)
            with torch._C._DisableAutocast():
                return _gradients(ctx, grad, call.backward(arguments))

        return None, None, None, *ctx.context.copy().run(fused.run, steps, grad.device)


def _save(ctx: Any, call: Call, arguments: Arguments, results: tuple[Any, ...]) -> None:
    """Keeps what the backward names. Tensors go through autograd, for checkpointing's sake."""
    assert call.backward
    names = {
        *call.backward.names,
        *(n for _, need in call.backward_limits for n in need.holds.names),
    }
    kept: dict[str | int, Any] = {name: arguments[name] for name in call.names if name in names}
    kept.update(enumerate(results if "results" in names else ()))
    ctx.tensor_keys = [key for key, value in kept.items() if isinstance(value, Tensor)]
    ctx.save_for_backward(*[kept.pop(key) for key in ctx.tensor_keys])
    ctx.others = kept
    # The backward obeys the product that `foothill.product` chose for the forward.
    ctx.context = contextvars.copy_context()
    # The line to change, if the backward meets a limit, is the one that made this call.
    ctx.place = limits.caller() if call.backward_limits else None


def _saved(ctx: Any) -> dict[str, Any]:
    kept = {**ctx.others, **dict(zip(ctx.tensor_keys, ctx.saved_tensors, strict=True))}
    results = [kept.pop(index) for index in sorted(key for key in kept if isinstance(key, int))]
    return {**kept, "results": results}


class _Overwritten(torch.autograd.Function):
    """Records that a call with no backward has written to a tensor."""

    @staticmethod
    def forward(ctx: Any, target: Tensor, call: Call, inputs: Any, *_: Tensor) -> Tensor:
        _note_inputs(ctx, call, inputs)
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


def run_with_autograd(call: Call, operator: Any, args: Any, kwargs: Arguments) -> Any:
    """Runs `operator`, which is the call's, and records it if any argument needs a gradient."""

    def run() -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*args, **kwargs)

    refuse_forward_mode()
    if not (torch.is_grad_enabled() and _any_requires_grad([*args, *kwargs.values()])):
        return run()
    arguments = call.bind(args, kwargs)
    if call.written:
        return _run_in_place(call, arguments, run)
    tensors = [tensor for _, tensor in call.tensors(arguments)]
    with enable_single_level_autograd_function():
        results = _Differentiated.apply(call, arguments, run, *tensors)  # type: ignore[attr-defined]
    if len(call.schema.returns) > 1:
        return results
    return list(results) if isinstance(call.schema.returns[0].type, torch.ListType) else results[0]


def _run_in_place(call: Call, arguments: Arguments, run: Callable[[], Any]) -> Any:
    inputs = [(name, tensor) for name, tensor in call.tensors(arguments) if tensor.requires_grad]
    for name, tensor in inputs:
        if name in call.written and (tensor if tensor._base is None else tensor._base).is_leaf:
            raise AclError(f"{name} requires a gradient, and would be written; use torch.no_grad()")
    run()
    for target in (arguments[name] for name in call.written):
        if target.is_floating_point():
            tracked = [tensor for _, tensor in inputs]
            _Overwritten.apply(target, call, inputs, *tracked)  # type: ignore[no-untyped-call]
    return call.written_results(arguments)
