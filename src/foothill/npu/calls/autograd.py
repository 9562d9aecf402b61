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
from torch._subclasses.fake_tensor import is_fake
from torch.autograd.function import _SingleLevelFunction

from foothill.composite.by_name import Arguments
from foothill.composite.declaration import Composite
from foothill.core import limits, products, violations
from foothill.core.errors import AclError
from foothill.npu.calls.overload import OVERLOADS, Overload
from foothill.npu.device import fused
from foothill.npu.device.launches import Kernel
from foothill.torch.autograd import refuse_forward_mode

# For helper operators that torch_npu does not have.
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


def _report(grad: Tensor, name: str, index: int, detail: str) -> Tensor:
    if not is_fake(grad) and (product := limits.product_in_force(grad.device.type == "npu")):
        limit = OVERLOADS[name].composite.backward_limits[index]
        limits.report_violation(OVERLOADS[name].name, limit, detail, product)
    return grad.clone()


private_library.define("report(Tensor grad, str name, int index, str detail) -> Tensor")
private_library.impl("report", _report, "CompositeExplicitAutograd")
private_library.impl("report", torch.library.fallthrough_kernel, "Autograd")
torch.library.register_fake("foothill_npu::report", _report, lib=private_library)


def _reporting_when_run(overload: Overload, arguments: Arguments) -> Any:
    """A traced backward is only its steps, so each violated limit gets a step that reports it."""
    grad = arguments["grad"]
    for index, limit in enumerate(overload.composite.backward_limits):
        if not limit.reads_values and (detail := limit.objection(arguments, products.ANY)):
            grad = torch.ops.foothill_npu.report(grad, overload.full_name, index, detail)
    return grad


def _note_inputs(ctx: Any, overload: Overload, inputs: list[tuple[str, Tensor]]) -> None:
    ctx.overload = overload
    ctx.inputs = [(name, x.shape, x.dtype, getattr(x, "device_mesh", None)) for name, x in inputs]


def _gradients(ctx: Any, grad: Tensor, found: dict[str, Tensor | None]) -> list[Tensor | None]:
    """A gradient for each tensor argument. One that is needed but was not found is refused."""
    gradients: list[Tensor | None] = []
    needed = ctx.needs_input_grad[-len(ctx.inputs) :]
    for (name, shape, dtype, mesh), is_needed in zip(ctx.inputs, needed, strict=True):
        if is_needed and name not in found:
            message = (
                f"{ctx.overload.name} has no backward for {name}, so a device cannot train this"
            )
            local = getattr(grad, "_local_tensor", grad)  # the operator has no rule for DTensors
            refused = torch.ops.foothill_npu.refuse(local, message, shape, dtype)
            gradients.append(refused if mesh is None else type(grad).from_local(refused, mesh))  # type: ignore[attr-defined]
        else:
            gradient = found[name] if is_needed else None
            gradients.append(None if gradient is None else gradient.to(dtype))
    return gradients


class _Differentiated(_SingleLevelFunction):
    """One call in the autograd graph.

    Its base class, unlike torch.autograd.Function, works in an autograd kernel under torch.func.
    """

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
        arguments["shapes"] = {name: shape for name, shape, *_ in ctx.inputs}
        if torch.is_grad_enabled():
            _refuse_derivatives_of_results(overload.name, arguments)

        if is_fake(grad):
            arguments["grad"] = _reporting_when_run(overload, arguments)

        def steps(arguments: Arguments) -> list[Tensor | None]:
            grad = arguments["grad"]
            overload.obey(overload.composite.backward_limits, arguments, grad.device, ctx.place)
            with torch._C._DisableAutocast():
                return _gradients(ctx, grad, overload.composite.backward(arguments))

        def placeholders() -> list[Tensor | None]:
            return [
                torch.empty(shape, dtype=dtype, device="meta") if name in wanted else None
                for name, shape, dtype, _ in ctx.inputs
            ]

        kernel = Kernel(
            f"the backward of {overload.name}",
            lambda arguments: ctx.context.copy().run(steps, arguments),
            placeholders,
        )
        return None, None, None, *fused.run(kernel, arguments, grad.device)


def _refuse_derivatives_of_results(name: str, arguments: Arguments) -> None:
    """Autograd takes each saved result but the first for a constant, such as RMSNorm's rstd.

    A second derivative that passes through one would be silently wrong, so it is refused.
    """
    results = arguments["results"]
    for index, result in enumerate(results):
        if index and isinstance(result, Tensor) and result.is_floating_point():
            results[index] = _NoDerivative.apply(result, name, results[0])  # type: ignore[no-untyped-call]


class _NoDerivative(torch.autograd.Function):
    """Makes a tensor depend on `source` in autograd's graph, and raises if that edge is used."""

    generate_vmap_rule = True

    @staticmethod
    def forward(tensor: Tensor, name: str, source: Tensor) -> Tensor:
        return tensor.detach()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.call_name = inputs[1]

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> Any:
        raise AclError(f"{ctx.call_name} has no second derivative")


def _invoke(composite: Composite, **arguments: Any) -> Any:
    """Calls another composite through its operator, so a traced backward has one node for it."""
    from foothill.npu.calls.table import CALLS  # which imports this module

    call = next(call for call in CALLS.values() if call.overloads[0].composite is composite)
    return call.packet()(**arguments)


def _save(ctx: Any, overload: Overload, arguments: Arguments, results: tuple[Any, ...]) -> None:
    """Saves the arguments that the backward and its limits take.

    Tensors go through save_for_backward, so that activation checkpointing can drop them.
    """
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
    # If the backward violates a limit, report the line that made the forward call.
    ctx.place = violations.caller() if overload.composite.backward_limits else None


def _saved(ctx: Any) -> dict[str, Any]:
    kept = {**ctx.others, **dict(zip(ctx.tensor_keys, ctx.saved_tensors, strict=True))}
    results = [kept.pop(index) for index in sorted(key for key in kept if isinstance(key, int))]
    return {**kept, "results": results}


class _Overwritten(torch.autograd.Function):
    """Marks a tensor that a call has overwritten, so that going backward through it is refused."""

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
    """Computes the call with `run`, and adds it to the autograd graph."""
    if overload.written:
        return _run_in_place(overload, arguments, run)
    if not (returns := overload.schema.returns):
        return run()
    results = _differentiated(overload, arguments, run)
    if len(returns) > 1:
        return results
    return list(results) if isinstance(returns[0].type, torch.ListType) else results[0]


def _differentiated(overload: Overload, arguments: Arguments, run: Callable[[], Any]) -> Any:
    tensors = [tensor for _, tensor in overload.tensors(arguments)]
    with enable_single_level_autograd_function():
        return _Differentiated.apply(overload, arguments, run, *tensors)  # type: ignore[attr-defined]


def _run_in_place(overload: Overload, arguments: Arguments, run: Callable[[], Any]) -> Any:
    inputs = [
        (name, tensor) for name, tensor in overload.tensors(arguments) if tensor.requires_grad
    ]
    for name, tensor in inputs:
        if name in overload.written and (tensor if tensor._base is None else tensor._base).is_leaf:
            raise AclError(f"{name} requires a gradient, and would be written; use torch.no_grad()")
    results, created = run(), None
    if overload.created_count:
        created = _differentiated(overload, arguments, lambda: results[len(overload.written) :])
    for target in (arguments[name] for name in overload.written):
        if target.is_floating_point():
            tracked = [tensor for _, tensor in inputs]
            _Overwritten.apply(target, overload, inputs, *tracked)  # type: ignore[no-untyped-call]
    return overload.returned(arguments, created)
