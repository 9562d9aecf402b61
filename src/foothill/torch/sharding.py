"""Runs an operator on each rank's shard of a DTensor.

The rule is the same for all: a batch axis stays sharded, and everything else is made whole first,
partial sums included. DTensor's own search for a strategy is not used, because it gathers a
dimension that is shorter than the mesh.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from foothill.core.errors import AclError
from foothill.core.operator import Operator
from foothill.torch import calls


def applies(values: Mapping[str, Any]) -> bool:
    return any(isinstance(value, DTensor) for value in values.values())


def _placements(data: Sequence[Any], mesh: DeviceMesh, batch: Sequence[int]) -> list[Placement]:
    """How to lay all of the data out: as one of them lies already, as far as that is possible."""
    held: list[Any] = [array.placements for array in data if isinstance(array, DTensor)]
    # A strided shard, as a view of a sharded tensor has, makes sense only with its companions.
    for placements in held:
        dims = [
            getattr(placement, "dim", None)
            for placement in placements
            if not placement.is_replicate()
        ]
        if dims and all(dim in batch for dim in dims):
            return list(placements)
    plain = ([p[axis] for p in held if type(p[axis]) is Shard] for axis in range(mesh.ndim))
    return [next((s for s in shards if s.dim in batch), Replicate()) for shards in plain]


def _local(value: Any, mesh: DeviceMesh, wanted: list[Placement], grads: list[Placement]) -> Any:
    if not isinstance(value, DTensor):  # the same on every rank, like a module's buffer
        value = DTensor.from_local(value, mesh, [Replicate()] * mesh.ndim, run_check=False)
    if value.device_mesh != mesh:
        raise AclError(
            f"the arguments lie on {mesh} and on {value.device_mesh}; they must share one"
        )
    return value.redistribute(mesh, wanted).to_local(grad_placements=grads)


def _in_output(placement: Any, call: Operator) -> Any:
    if placement.is_replicate():
        return placement
    extra = {} if type(placement) is Shard else {"split_factor": placement.split_factor}
    return type(placement)(call.output_axis(placement.dim), **extra)


def _on_meta(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")


def _padded(shard: Tensor, axes: Sequence[int]) -> Tensor:
    for axis in axes:
        shard = torch.cat(
            [shard, shard.new_zeros(*shard.shape[:axis], 1, *shard.shape[axis + 1 :])], axis
        )
    return shard


def invoke(operator: type[Operator], values: Mapping[str, Any]) -> list[Tensor]:
    # Every rank gives the verdict for the whole tensors, and learns the whole results' shapes.
    wholes = calls.invoke(operator, {name: _on_meta(value) for name, value in values.items()})
    call = calls.described(operator, values)
    mesh = next(value for value in values.values() if isinstance(value, DTensor)).device_mesh
    sharded = _placements([values[name] for name in operator.data], mesh, call.batch_axes())
    replicated: list[Placement] = [Replicate()] * mesh.ndim
    # A parameter's gradient is a sum over the rows of every shard.
    summed = [placement if placement.is_replicate() else Partial() for placement in sharded]

    local = {**values, **call.for_any_batch()}
    for name, value in values.items():
        if name in operator.data:
            local[name] = _local(value, mesh, sharded, sharded)
        elif name in operator.inputs:
            local[name] = _local(value, mesh, replicated, summed)
    # Some operators refuse an empty tensor, so a rank whose shard is empty computes a row of zeros.
    shard, whole = local[operator.data[0]].shape, values[operator.data[0]].shape
    empty_axes = [axis for axis in call.batch_axes() if shard[axis] == 0 and whole[axis] > 0]
    local.update({name: _padded(local[name], empty_axes) for name in operator.data})

    placements, results = [_in_output(placement, call) for placement in sharded], []
    for name, result, like in zip(
        operator.outputs, calls.invoke(operator, local), wholes, strict=True
    ):
        if call.writes(name):
            for axis in empty_axes:
                result = result.narrow(call.output_axis(axis), 0, 0)
            result = DTensor.from_local(
                result, mesh, placements, run_check=False, shape=like.shape, stride=like.stride()
            )
        results.append(result)
    return results
