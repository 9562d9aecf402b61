"""`out=` on the dispatcher's path: the direct path's checks, and then a copy of each result."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from foothill.core import checks, hook, plans, reading, tensor
from foothill.core.errors import AclError
from foothill.core.operator import DECLARED, Operator
from foothill.core.tensor import Spec, View, overlap, pytorch
from foothill.torch import library, tracing

# Tensors without memory get made-up addresses, with each storage this far from the next.
_STORAGE_SPACING = 2**48


def _spec(operator: type[Operator], name: str, out: Any) -> Spec:
    label = reading.output_label(operator, name)
    out = torch.as_tensor(out) if hook.is_being_compiled() and tensor.is_array(out) else out
    spec = pytorch.spec_of(label, out) if isinstance(out, Tensor) else tensor.write(label, out).spec
    return reading.as_declared(operator, name, spec)


def specs(operator: type[Operator], outs: Mapping[str, Any]) -> dict[str, Spec]:
    return {name: _spec(operator, name, out) for name, out in outs.items()}


def _innermost(wrapped: Tensor) -> Tensor:
    """The tensor that holds a vmap tensor's or a DTensor's elements."""
    while torch._C._functorch.is_functorch_wrapped_tensor(wrapped):
        wrapped = torch._C._functorch.get_unwrapped(wrapped)
    return getattr(wrapped, "_local_tensor", wrapped)


def _place(label: str, array: Any, storages: dict[int, int]) -> View | None:
    """Where an array lies, or None if its symbolic sizes leave that open."""
    if not isinstance(array, Tensor):
        return tensor.read(label, array)
    array = _innermost(array)
    spec, storage = pytorch.spec_of(label, array), array.untyped_storage()
    numbers = [array.storage_offset() * array.element_size(), *spec.shape, *spec.strides]
    # The example that is being traced has these sizes, and asking for them adds no guard.
    offset, *sizes = [n.node.hint if isinstance(n, torch.SymInt) else n for n in numbers]
    if offset is None or None in sizes:
        return None
    spec = spec._replace(shape=tuple(sizes[: spec.rank]), strides=tuple(sizes[spec.rank :]))
    has_memory = (
        storage.device.type != "meta"
        and type(array).__torch_dispatch__ is Tensor.__torch_dispatch__
    )
    if has_memory:
        return View(spec, storage.data_ptr() + offset, array)
    start = storages.setdefault(storage._cdata, _STORAGE_SPACING * (len(storages) + 1))
    return View(spec, start + offset, array)


def _refuse_overlaps(operator: type[Operator], arrays: Mapping[str, Any]) -> None:
    inputs: dict[str, View] = {}
    outputs: dict[str, View] = {}
    storages: dict[int, int] = {}
    for name, array in arrays.items():
        if name in operator.inputs:
            if view := _place(name, array, storages):
                inputs[name] = view
        elif view := _place(reading.output_label(operator, name), array, storages):
            overlap.refuse_self_overlap(view.spec)
            outputs[name] = view
    plans.refuse_overlaps(operator, inputs, outputs)


def _check_in_graph(
    operator: str, names: str, inputs: Sequence[Tensor], results: Any, outs: Sequence[Tensor]
) -> None:
    with tracing.refusals_break_the_graph():
        arrays = dict(zip(names.split(), [*inputs, *outs], strict=True))
        _refuse_overlaps(DECLARED[operator], arrays)


def _copy_in_graph(
    operator: str, names: str, inputs: Any, results: Sequence[Tensor], outs: Sequence[Tensor]
) -> None:
    _check_in_graph(operator, names, inputs, results, outs)
    for result, out in zip(results, outs, strict=True):
        out.copy_(result)


# A graph cannot ask for addresses, and may later be called on tensors that overlap. So it copies
# through an operator, which sees the tensors as it is traced, and again each time that it runs.
library.LIBRARY.define(
    "deliver(str operator, str names, Tensor[] inputs, Tensor[] results, Tensor(a!)[] outs) -> ()"
)
library.LIBRARY.impl("deliver", _copy_in_graph, "CompositeExplicitAutograd")
torch.library.register_fake("foothill::deliver", _check_in_graph, lib=library.LIBRARY)


def _check_fit(operator: type[Operator], name: str, result: Tensor, out: Any) -> None:
    given = _spec(operator, name, out)
    wanted = reading.as_declared(operator, name, pytorch.spec_of("the result", result))
    checks.fits(given, wanted.dtype, wanted.shape)
    checks.same_device([wanted, given])
    if torch.is_grad_enabled() and (result.requires_grad or getattr(out, "requires_grad", False)):
        raise AclError("out cannot carry a gradient; leave it out, or use torch.no_grad()")
    if hasattr(out, "device_mesh") != hasattr(result, "device_mesh"):
        raise AclError("out must be a DTensor exactly when the inputs are")


def _local(array: Any) -> Any:
    return array.to_local() if hasattr(array, "device_mesh") else torch.as_tensor(array)


def deliver(
    operator: type[Operator],
    values: Mapping[str, Any],
    results: Mapping[str, Any],
    outs: Mapping[str, Any],
) -> dict[str, Any]:
    """Returns the outs that were written."""
    outs = {name: out for name, out in outs.items() if name in results}
    inputs = {name: values[name] for name in operator.inputs if name in values}
    copies = []
    for name, out in outs.items():
        _check_fit(operator, name, result := results[name], out)
        is_sharded = hasattr(result, "device_mesh")
        copies.append(result.redistribute(placements=out.placements) if is_sharded else result)

    if not hook.is_being_compiled():
        _refuse_overlaps(operator, {**inputs, **outs})
    elif outs and not torch._C._are_functorch_transforms_active():
        groups = [
            [_local(member) for member in group]
            for group in (inputs.values(), copies, outs.values())
        ]
        torch.ops.foothill.deliver(operator.name, " ".join([*inputs, *outs]), *groups)
        return outs
    for result, out in zip(copies, outs.values(), strict=True):
        if isinstance(out, Tensor):
            out.copy_(result)
        else:
            out[...] = tensor.read("the result", library.plain(result)).numpy()
    return outs
