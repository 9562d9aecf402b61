"""The `hccl` back end of torch.distributed: a gloo group that works on CPU twins.

Each c10d operator gets a kernel just above the device's, which makes twins and passes them on.
Collectives that gloo lacks or gets wrong, in any supported PyTorch, are built from its others.
csrc/device/unfinished.h keeps them in the order that a device would.
"""

import functools
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.utils._pytree import tree_leaves, tree_map_only

from foothill.core.errors import listing
from foothill.npu.device import native

# A c10d operator's arguments, by their names in its schema.
Arguments = dict[str, Any]


class Started(NamedTuple):
    """A collective that gloo has begun. When that ends, each source is copied to its target."""

    work: Any
    targets: list[Tensor]
    sources: list[Tensor]


def _operator(name: str) -> Any:
    return getattr(torch.ops.c10d, name).default


def _start(name: str, arguments: Arguments, **changes: Any) -> Any:
    """Calls the group's npu back end, which is gloo, and returns its work."""
    operator, given = _operator(name), {**arguments, **changes}
    # The last arguments differ between operators and versions. Any that is not given may default.
    defaults = {"async_op": True, "asyncOp": True, "timeout": -1}
    values = [given.get(each.name, defaults.get(each.name)) for each in operator._schema.arguments]
    result = operator.redispatch(DispatchKeySet(DispatchKey.PrivateUse1), *values)
    return result[-1] if isinstance(result, tuple) else result


def _group(arguments: Arguments) -> "dist.ProcessGroup":
    return dist.ProcessGroup.unbox(arguments["process_group"])


def _check_parts(whole: list[Tensor], part: Tensor, expected: int, collective: str) -> None:
    if any(each.dtype != part.dtype for each in whole):
        raise TypeError(f"{collective}: the input and the output must have the same dtype")
    if (size := sum(each.numel() for each in whole)) != expected:
        raise ValueError(f"{collective}: a tensor has {size} elements, but {expected} are needed")


def _check_one_for_each_rank(tensors: list[Tensor], arguments: Arguments, collective: str) -> None:
    if len(tensors) != (ranks := _group(arguments).size()):
        raise ValueError(f"{collective}: a list has {len(tensors)} tensors for {ranks} ranks")


def _joined(tensors: list[Tensor]) -> Tensor:
    return torch.cat([each.reshape(-1) for each in tensors])


def _pieces(joined: Tensor, like: list[Tensor]) -> list[Tensor]:
    parts = joined.split([each.numel() for each in like])
    return [part.view(each.shape) for part, each in zip(parts, like, strict=True)]


def _reduce_scatter(
    outputs: list[Tensor], inputs: list[list[Tensor]], arguments: Arguments
) -> Started:
    """All-reduces a copy, and keeps this rank's share. Until PyTorch 2.9, gloo's own always sums.

    Each of `inputs` has a share for each rank.
    """
    rank, ranks = _group(arguments).rank(), _group(arguments).size()
    for output, shares in zip(outputs, inputs, strict=True):
        _check_one_for_each_rank(shares, arguments, "reduce_scatter")
        _check_parts([shares[rank]], output, output.numel(), "reduce_scatter")
    if len({each.dtype for each in tree_leaves(inputs)}) > 1:
        raise TypeError("reduce_scatter: all tensors must have the same dtype")
    total = _joined(shares := tree_leaves(inputs))
    mine = _pieces(total, shares)[rank::ranks]
    sources = [share.view(output.shape) for share, output in zip(mine, outputs, strict=True)]
    return Started(_start("allreduce_", arguments, tensors=[total]), outputs, sources)


def _reduce_scatter_tensors(
    outputs: list[Tensor], inputs: list[Tensor], arguments: Arguments
) -> Started:
    ranks = _group(arguments).size()
    for output, whole in zip(outputs, inputs, strict=True):
        _check_parts([whole], output, ranks * output.numel(), "reduce_scatter_tensor")
    shares = [list(whole.reshape(ranks, whole.numel() // ranks)) for whole in inputs]
    return _reduce_scatter(outputs, shares, arguments)


def _all_to_all(outputs: list[Tensor], inputs: list[Tensor], arguments: Arguments) -> Started:
    """Lists of tensors of any sizes go as one tensor, with split sizes."""
    for tensors in (outputs, inputs):
        _check_one_for_each_rank(tensors, arguments, "all_to_all or all_gather")
    if len({each.dtype for each in outputs + inputs}) > 1:
        raise TypeError("all_to_all or all_gather: all tensors must have the same dtype")
    received = inputs[0].new_empty(sum(each.numel() for each in outputs))
    work = _start(
        "alltoall_base_",
        arguments,
        output=received.view(torch.uint8),
        input=_joined(inputs).view(torch.uint8),
        output_split_sizes=[each.nbytes for each in outputs],
        input_split_sizes=[each.nbytes for each in inputs],
    )
    return Started(work, outputs, _pieces(received, outputs))


def _all_gather(outputs: list[list[Tensor]], inputs: list[Tensor], arguments: Arguments) -> Started:
    """gloo gathers only tensors of one shape."""
    if len(outputs) == 1 and len({each.shape for each in outputs[0]}) > 1:
        _check_one_for_each_rank(outputs[0], arguments, "all_gather")
        _check_parts(inputs, inputs[0], outputs[0][_group(arguments).rank()].numel(), "all_gather")
        return _all_to_all(outputs[0], inputs * len(outputs[0]), arguments)
    return Started(_start("allgather_", arguments), [], [])


def _all_gather_tensors(
    outputs: list[Tensor], inputs: list[Tensor], arguments: Arguments
) -> Started:
    """Goes by bytes, so that an output may be stacked or concatenated, and have any type."""
    ranks = _group(arguments).size()
    for output, part in zip(outputs, inputs, strict=True):
        _check_parts([output], part, ranks * part.numel(), "all_gather_into_tensor")
        if not output.is_contiguous():
            raise ValueError("all_gather_into_tensor: the output must be contiguous")
    sent = _joined([each.contiguous().view(-1).view(torch.uint8) for each in inputs])
    received = sent.new_empty(ranks, len(sent))
    work = _start("allgather_", arguments, output_tensors=[list(received)], input_tensors=[sent])
    targets = [out.view(ranks, out.numel() // ranks).view(torch.uint8) for out in outputs]
    return Started(work, targets, list(received.split([each.nbytes for each in inputs], dim=1)))


def _reduce(tensors: list[Tensor], _: Any, arguments: Arguments) -> Started:
    """gloo's own overwrites the tensors of the other ranks too."""
    totals = [each.clone(memory_format=torch.contiguous_format) for each in tensors]
    root, group = arguments["root_rank"], _group(arguments)
    if not 0 <= root < group.size():
        raise ValueError(f"reduce: there is no rank {root} in a group of {group.size()}")
    work = _start("allreduce_", arguments, tensors=totals)
    return Started(work, tensors, totals) if group.rank() == root else Started(work, [], [])


def _broadcast(tensors: list[Tensor], _: Any, arguments: Arguments) -> Started:
    """Goes by bytes, since gloo lacks some types."""
    memory = [each.as_strided([each.numel()], [1]).view(torch.uint8) for each in tensors]
    return Started(_start("broadcast_", arguments, tensors=memory), [], [])


def _of_single_tensors(rebuilt: Callable[..., Started]) -> Callable[..., Started]:
    return lambda output, input, arguments: rebuilt([output], [input], arguments)


# Each takes the operator's first two arguments, mostly outputs and inputs, and then all of them.
_REBUILT: dict[str, Callable[..., Started]] = {
    "reduce_scatter_": _reduce_scatter,
    "_reduce_scatter_base_": _of_single_tensors(_reduce_scatter_tensors),
    "reduce_scatter_tensor_coalesced_": _reduce_scatter_tensors,
    "reduce_": _reduce,
    "broadcast_": _broadcast,
    "alltoall_": _all_to_all,
    "allgather_": _all_gather,
    "_allgather_base_": _of_single_tensors(_all_gather_tensors),
    "allgather_into_tensor_coalesced_": _all_gather_tensors,
}
_REDUCING_IN_PLACE = ("allreduce_", "allreduce_coalesced_")
_MOVING = ("gather_", "scatter_", "alltoall_base_", "allgather_coalesced_")
# Their works have no result, and are returned as gloo makes them.
_WITHOUT_RESULT = ("send", "recv_", "recv_any_source_", "barrier")
# gloo takes these operators' tensors as plain runs of memory, and does not check that they are.
_NEEDING_DENSE_TENSORS = ("allreduce_", "broadcast_", "gather_", "scatter_")


def _check_tensors(name: str, tensors: list[Tensor]) -> None:
    if len(devices := {each.device for each in tensors}) > 1:
        found = listing(sorted(map(str, devices)), "and")
        raise RuntimeError(f"Expected all tensors to be on the same device, but found {found}")
    for each in tensors if name in _NEEDING_DENSE_TENSORS else ():
        if not torch.ops.aten.is_non_overlapping_and_dense(each):
            raise ValueError(
                f"{name.rstrip('_')}: tensors must be contiguous, but one has shape "
                f"{tuple(each.shape)} and strides {each.stride()}"
            )


def _collective(name: str, values: tuple[Any, ...]) -> Any:
    """Runs one operator on npu tensors. Every schema begins with the tensors that it writes."""
    schema = _operator(name)._schema
    operands = [each for each in tree_leaves(values) if isinstance(each, Tensor)]
    _check_tensors(name, operands)
    native.operators.wait_for_collectives_on(operands)
    twins = tree_map_only(Tensor, native.operators.host_twin, list(values))
    arguments = {each.name: twin for each, twin in zip(schema.arguments, twins, strict=False)}
    if name in _WITHOUT_RESULT:
        return _start(name, arguments)

    is_average = False
    if "reduce_op" in arguments:
        arguments["reduce_op"], is_average = native.operators.without_average(
            arguments["reduce_op"]
        )
    if name in _REBUILT:
        started = _REBUILT[name](twins[0], twins[1], arguments)
    else:
        averaged = twins[0] if is_average else []
        started = Started(_start(name, arguments), averaged, averaged)
    group, results = _group(arguments), tree_leaves(values[0])
    divisor = group.size() if is_average else 1
    work = native.operators.finish_collective(
        started.work, group.group_name, operands, results, started.targets, started.sources, divisor
    )
    return (values[0], work) if len(schema.returns) == 2 else work


def _kernel(name: str, keys: DispatchKeySet, *values: Any) -> Any:
    if not keys.has(DispatchKey.PrivateUse1):
        return _operator(name).redispatch(keys.remove(DispatchKey.BackendSelect), *values)
    return _collective(name, values)


def _new_backend(store: Any, rank: int, size: int, timeout: timedelta) -> Any:
    return dist.ProcessGroupGloo(store, rank, size, timeout)


def _is_available() -> bool:
    """Whether the hccl back end is available."""
    return dist.is_available() and dist.is_gloo_available()


def register() -> None:
    vars(dist)["is_hccl_available"] = _is_available
    if not _is_available():
        return
    dist.Backend.register_backend("hccl", _new_backend, devices=["npu"])
    dist.Backend.default_device_backend_map["npu"] = "hccl"
    for name in (*_REBUILT, *_REDUCING_IN_PLACE, *_MOVING, *_WITHOUT_RESULT):
        kernel = functools.partial(_kernel, name)
        native.library_for("c10d").impl(name, kernel, "BackendSelect", with_keyset=True)
