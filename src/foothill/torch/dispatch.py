"""Turns a plain function's call into one of torch.ops.foothill.

torch.compile traces this module, so it reads no values and keeps sizes symbolic. It checks nothing
about the inputs itself: the kernel or its fake applies the operator's rule.
"""

import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from foothill.core import attributes, hook, plans, reading, tensor
from foothill.core.arguments import Input, ParameterOrNumber
from foothill.core.operator import Operator
from foothill.core.tensor import pytorch
from foothill.torch import calls, delivery


def _as_tensor(argument: Input, name: str, value: Any) -> Tensor:
    if isinstance(value, Tensor):
        if not hook.is_being_compiled():
            pytorch.refuse_unsupported(name, value)
        return value if argument.has_gradient else value.detach()
    if isinstance(argument, ParameterOrNumber) and not tensor.is_array_or_list(value):
        # A number travels as a tensor, so that a new value needs no new graph.
        return torch.ones((), dtype=torch.float64, device="cpu") * attributes.real(name, value)
    if hook.is_being_compiled() and tensor.is_array_or_list(value):
        is_list = argument.lists is not None and not tensor.is_array(value)
        return torch.as_tensor(
            value, dtype=pytorch.STORAGE[str(argument.lists)] if is_list else None
        )
    view = Input.read(argument, name, value)
    copy = tensor.on_cpu(view).numpy().copy()
    bits = torch.from_numpy(copy.view(f"i{copy.itemsize}"))
    return bits.view(pytorch.STORAGE[view.spec.dtype])


def call(operator: type[Operator], arguments: Sequence[Any]) -> list[Any]:
    """`arguments` are the declared ones and then `out`."""
    values = reading.by_name(operator, arguments)
    for name, value in values.items():
        argument = operator.arguments[name]
        values[name] = (
            _as_tensor(argument, name, value)
            if isinstance(argument, Input)
            else argument.read(name, value)
        )
    outs = reading.outputs_by_name(operator, arguments[-1])
    values = plans.with_code_type(operator, values, delivery.specs(operator, outs))
    if dtype := pytorch.autocast_type([values[n] for n in operator.data], operator.autocast_to):
        values.update({name: values[name].to(dtype) for name in operator.data})

    if "torch.distributed.tensor" in sys.modules:
        from foothill.torch import sharding

        invoke = sharding.invoke if sharding.applies(values) else calls.invoke
    else:
        invoke = calls.invoke
    this, results = (
        operator(values),
        dict(zip(operator.outputs, invoke(operator, values), strict=True)),
    )
    written = {name: result for name, result in results.items() if this.writes(name)}
    if outs:
        written.update(delivery.deliver(operator, values, written, outs))
    return [written.get(name) for name in operator.outputs]
