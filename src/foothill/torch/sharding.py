"""Runs an operator on each rank's shard of a DTensor.

The rule is the same for all: a dimension that the operator treats as a batch stays sharded, and
everything else is made whole first, partial sums included. DTensor's own search for a strategy is
not used, because it gathers a dimension that is shorter than the mesh.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from foothill.errors import AclError


def applies(arguments: Sequence[Any]) -> bool:
    return any(isinstance(each, DTensor) for each in arguments)


def _placement(data: Sequence[Any], mesh_axis: int, free: Sequence[int]) -> Placement:
    for each in data:
        held = each.placements[mesh_axis] if isinstance(each, DTensor) else None
        if type(held) is Shard and held.dim in free:
            return held
    return Replicate()


def _local(value: Any, mesh: DeviceMesh, wanted: list[Placement], grads: list[Placement]) -> Any:
    if not isinstance(value, Tensor):
        return value
    if not isinstance(value, DTensor):  # the same on every rank, like a module's buffer
        value = DTensor.from_local(value, mesh, [Replicate()] * mesh.ndim, run_check=False)
    if value.device_mesh != mesh:
        raise AclError(
            f"the arguments lie on {mesh} and on {value.device_mesh}; they must share one"
        )
    return value.redistribute(mesh, wanted).to_local(grad_placements=grads)


def _outline(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")


def call(operator: Any, data: Sequence[Any], rest: Sequence[Any], free: Sequence[int]) -> Any:
    mesh = next(each for each in [*data, *rest] if isinstance(each, DTensor)).device_mesh
    sharded = [_placement(data, axis, free) for axis in range(mesh.ndim)]
    whole: list[Placement] = [Replicate()] * mesh.ndim
    # A parameter's gradient is a sum over the rows of every shard.
    summed = [Partial() if isinstance(each, Shard) else each for each in sharded]
    results = operator(
        *[_local(each, mesh, sharded, sharded) for each in data],
        *[_local(each, mesh, whole, summed) for each in rest],
    )
    outlines = operator(*[_outline(each) for each in [*data, *rest]])

    placements = sharded
    if operator is torch.ops.foothill.norm:  # its result has only the free dimensions
        placements = [Shard(free.index(p.dim)) if isinstance(p, Shard) else p for p in sharded]

    def assemble(local: Tensor, outline: Tensor) -> Tensor:
        if outline.ndim < len(free):  # the placeholder for an output that was not asked for
            return local
        shape, stride = outline.shape, outline.stride()
        return DTensor.from_local(
            local, mesh, placements, run_check=False, shape=shape, stride=stride
        )

    if isinstance(results, Tensor):
        return assemble(results, outlines)
    return [assemble(local, outline) for local, outline in zip(results, outlines, strict=True)]
