"""torch.vmap's rule, which is the same for every operator: make the mapped axis a batch axis."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from foothill.core.errors import AclError
from foothill.core.operator import Operator
from foothill.torch import calls


def _in_one_call(
    operator: type[Operator], values: Mapping[str, Any], count: int, obeys_product: bool
) -> list[Tensor] | None:
    """All of the Data has the mapped axis first. None if the operator has no room for that axis."""
    data = {name: values[name] for name in operator.data}
    single = calls.described(operator, {**values, **{n: tensor[0] for n, tensor in data.items()}})
    single.rule()
    values = {**values, **single.for_any_batch()}
    if not single.batch_axes():
        has_room = 0 in calls.described(operator, values).batch_axes()
        return calls.invoke(operator, values, obeys_product) if has_room else None

    # Joined to a batch axis that exists, it leaves the rank as it is, which products limit.
    axis = single.batch_axes()[0]
    size, place = data[operator.data[0]].shape[axis + 1], single.output_axis(axis)
    joined = {
        name: tensor.movedim(0, axis).flatten(axis, axis + 1) for name, tensor in data.items()
    }
    results = calls.invoke(operator, {**values, **joined}, obeys_product)
    return [
        result.unflatten(place, (count, size)).movedim(place, 0) if single.writes(name) else result
        for name, result in zip(operator.outputs, results, strict=True)
    ]


def rule(operator: type[Operator], info: Any, in_dims: Sequence[Any], *args: Any) -> Any:
    count, values = info.batch_size, calls.by_name(operator, args)
    dims = {n: dim for n, dim in calls.by_name(operator, in_dims).items() if isinstance(dim, int)}
    mapped = {name: values[name].movedim(dim, 0) for name, dim in dims.items()}
    results = None
    if count and mapped.keys() <= set(operator.data):
        spread = {name: values[name].expand(count, *values[name].shape) for name in operator.data}
        # If the joined call is too large, or each one is wrong, the loop below sorts that out.
        with suppress(AclError):
            results = _in_one_call(operator, {**values, **spread, **mapped}, count, args[-1])
    if results is None:
        singles = (
            {**values, **{n: tensor[i] for n, tensor in mapped.items()}} for i in range(count)
        )
        answers = [calls.invoke(operator, one, args[-1]) for one in singles]
        results = [torch.stack(parts) for parts in zip(*answers, strict=True)]
    written = [operator(values).writes(name) for name in operator.outputs]
    return calls.as_returned(results), calls.as_returned([0 if w else None for w in written])
