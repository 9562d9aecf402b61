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

from foothill.core.errors import AclError


def applies(arguments: Sequence[Any]) -> bool:
    return any(isinstance(each, DTensor) for each in arguments)


def _placements(data: Sequence[Any], mesh: DeviceMesh, free: Sequence[int]) -> list[Placement]:
    held: list[Any] = [each.placements for each in data if isinstance(each, DTensor)]
    # A strided shard, as a view of a sharded tensor has, makes sense only with its companions.
    for placements in held:
        dims = [getattr(each, "dim", None) for each in placements if not each.is_replicate()]
        if dims and all(dim in free for dim in dims):
            return list(placements)
    plain = ([p[axis] for p in held if type(p[axis]) is Shard] for axis in range(mesh.ndim))
    return [next((s for s in shards if s.dim in free), Replicate()) for shards in plain]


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


def _moved(shard: Any, kept: Sequence[int]) -> Placement:
    extra = {"split_factor": shard.split_factor} if hasattr(shard, "split_factor") else {}
    moved: Placement = type(shard)(kept.index(shard.dim), **extra)
    return moved


def _outline(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")


def call(operator: Any, data: Sequence[Any], rest: Sequence[Any], free: Sequence[int]) -> Any:
    mesh = next(each for each in [*data, *rest] if isinstance(each, DTensor)).device_mesh
    sharded = _placements(data, mesh, free)
    whole: list[Placement] = [Replicate()] * mesh.ndim
    # A parameter's gradient is a sum over the rows of every shard.
    summed = [each if each.is_replicate() else Partial() for each in sharded]
    results = operator(
        *[_local(each, mesh, sharded, sharded) for each in data],
        *[_local(each, mesh, whole, summed) for each in rest],
    )
    outlines = operator(*[_outline(each) for each in [*data, *rest]])

    placements = sharded
    if operator is torch.ops.foothill.norm:  # its result has only the free dimensions
        placements = [p if p.is_replicate() else _moved(p, free) for p in sharded]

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
