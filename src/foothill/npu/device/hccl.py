"""The `hccl` back end of torch.distributed: a gloo group that works on CPU twins.

Each c10d operator gets a kernel just above the device's, which checks the tensors, makes twins and
hands them to collectives.py. Every send, receive and collective returns the one kind of work object
in csrc/device/collectives.h.
"""

import atexit
import enum
import functools
import multiprocessing.util
import os
import sys
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.utils._pytree import tree_leaves, tree_map_only

from foothill.core.errors import listing
from foothill.npu.device import collectives, native, operator_limits

# How long an exiting process waits for its peers to take what it has sent.
_SECONDS_AT_EXIT = 60


class Kind(enum.IntEnum):
    """In the order of `Kind` in unfinished.h."""

    COLLECTIVE, BARRIER, SEND, RECEIVE = range(4)


_KINDS = {
    "barrier": Kind.BARRIER,
    "send": Kind.SEND,
    "recv_": Kind.RECEIVE,
    "recv_any_source_": Kind.RECEIVE,
}

# The limit on the tensors of an operator's first argument, and on those of its second.
_LAYOUTS: dict[str, tuple[str | None, ...]] = {
    **dict.fromkeys(["allreduce_", "reduce_", "broadcast_", "scatter_"], ("contiguous",)),
    **dict.fromkeys(["send", "recv_", "recv_any_source_"], ("contiguous",)),
    **dict.fromkeys(["alltoall_", "alltoall_base_", "_allgather_base_"], ("contiguous",) * 2),
    **dict.fromkeys(["gather_", "_reduce_scatter_base_"], (None, "contiguous")),
    "allgather_into_tensor_coalesced_": ("contiguous", "contiguous"),
    "reduce_scatter_tensor_coalesced_": (None, "contiguous"),
    "allgather_": ("dense", "contiguous"),
    "reduce_scatter_": ("contiguous", "dense"),
    "allreduce_coalesced_": ("dense",),
}
_MEMORY_FORMATS = torch.contiguous_format, torch.channels_last, torch.channels_last_3d


def _tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def _has_layout(tensor: Tensor, limit: str) -> bool:
    if limit == "dense":
        return bool(torch.ops.aten.is_non_overlapping_and_dense(tensor))
    return any(tensor.is_contiguous(memory_format=order) for order in _MEMORY_FORMATS)


def _check_tensors(name: str, values: tuple[Any, ...]) -> None:
    if len(devices := {tensor.device for tensor in _tensors_in(values)}) > 1:
        found = listing(sorted(map(str, devices)), "and")
        raise RuntimeError(f"Expected all tensors to be on the same device, but found {found}")
    for limit, value in zip(_LAYOUTS.get(name, ()), values, strict=False):
        for tensor in _tensors_in(value):
            if limit and not _has_layout(tensor, limit):
                layout = f"shape {tuple(tensor.shape)} and strides {tensor.stride()}"
                operator_limits.report_violation(
                    limit, f"{name.strip('_')} has a tensor of {layout}"
                )


def _timeout_ms(group: Any) -> int:
    backend = group._get_backend(torch.device("npu"))
    # TORCH_DISTRIBUTED_DEBUG puts a wrapper around it.
    timeout: timedelta = getattr(backend, "wrapped_pg", backend).options._timeout
    return timeout // timedelta(milliseconds=1)


def _communicate(name: str, values: tuple[Any, ...]) -> Any:
    """Runs one operator on npu tensors."""
    schema, kind = collectives.operator_named(name)._schema, _KINDS.get(name, Kind.COLLECTIVE)
    _check_tensors(name, values)
    operands, results = _tensors_in(values), _tensors_in(values[0])
    native.operators.wait_for_earlier_results(operands)

    # gloo takes every tensor for a plain run of memory, so any other goes through a copy.
    twins = tree_map_only(Tensor, native.operators.host_twin, list(values))
    plain = tree_map_only(Tensor, Tensor.contiguous, twins)
    arguments = {arg.name: value for arg, value in zip(schema.arguments, plain, strict=False)}
    started = collectives.start(name, arguments)
    targets, sources = [*started.targets], [*started.sources]
    # Every other schema begins with the tensors that it writes.
    if kind is not Kind.SEND:
        for twin, copy in zip(_tensors_in(twins[0]), _tensors_in(plain[0]), strict=True):
            if copy is not twin:
                targets.append(twin)
                sources.append(copy)

    group = collectives.group_of(arguments)
    # A group's collectives keep their order, and so do its transfers of one kind, peer and tag.
    lane = (
        f"{kind} {collectives.peer_of(arguments)} {arguments['tag']}" if "tag" in arguments else ""
    )
    place = kind, group.group_name, lane, _timeout_ms(group)
    last_step = list(started.sums), group.size(), targets, sources
    work = native.operators.device_work(started.work, *place, operands, results, *last_step)
    return (values[0], work) if len(schema.returns) == 2 else work


def _kernel(name: str, keys: DispatchKeySet, *values: Any) -> Any:
    if keys.has(DispatchKey.PrivateUse1):
        return _communicate(name, values)
    operator = collectives.operator_named(name)
    return operator.redispatch(keys.remove(DispatchKey.BackendSelect), *values)


def _add_coalescing() -> None:
    """gloo has none. Each call in a batch starts at once, and the batch's work waits for all."""
    group_class: Any = dist.ProcessGroup
    start, end = group_class._start_coalescing, group_class._end_coalescing
    began_after: dict[str, int] = {}

    def start_batch(group: Any, device_type: torch.device) -> None:
        if torch.device(device_type).type != "npu":
            return start(group, device_type)  # type: ignore[no-any-return]
        began_after[group.group_name] = native.operators.last_work_number()

    def end_batch(group: Any, device_type: torch.device) -> Any:
        if torch.device(device_type).type != "npu":
            return end(group, device_type)
        name = group.group_name
        work = native.operators.batch_work(name, began_after.pop(name), _timeout_ms(group))
        return dist.Work.unbox(work)

    group_class._start_coalescing, group_class._end_coalescing = start_batch, end_batch


def _abandon_receives_at_shutdown() -> None:
    """destroy_process_group calls this method."""
    group_class: Any = dist.ProcessGroup
    shutdown = group_class.shutdown

    def abandon_and_shut_down(group: Any) -> None:
        if torch.device("npu") in group._device_types:
            native.operators.abandon_receives(group.group_name)
        shutdown(group)

    group_class.shutdown = abandon_and_shut_down


def _is_failing() -> bool:
    """Whether an error is ending the process. Python hides sys.exit's status from atexit."""
    error = sys.exc_info()[1]
    return hasattr(sys, "last_value") or bool(getattr(error, "code", error))


def _has_finished_sending() -> bool:
    """A program need not wait for what it sends. If it is failing anyway, it exits at once."""
    if _is_failing() or not (problem := native.operators.finish_communication(_SECONDS_AT_EXIT)):
        return True
    print(f"foothill: hccl work that nobody waited for has failed: {problem}", file=sys.stderr)
    return False


def _finish_in_a_child() -> None:
    if not _has_finished_sending():
        sys.stdout.flush()
        os._exit(1)


@functools.cache
def _arrange_to_finish(process_id: int) -> None:
    """The argument is the cache's key, so that this happens once in each process."""
    if multiprocessing.parent_process():  # such a child may never run atexit's handlers
        multiprocessing.util.Finalize(None, _finish_in_a_child, exitpriority=0)
    else:
        atexit.register(lambda: _has_finished_sending() or native.functions().fail_at_exit())


class _StandsForGloo(type):
    """A Python subclass of gloo's class would lose its type on the way through C++."""

    def __call__(cls, store: Any, rank: int, size: int, timeout: timedelta) -> Any:
        _arrange_to_finish(os.getpid())
        return dist.ProcessGroupGloo(store, rank, size, timeout)

    def __instancecheck__(cls, instance: object) -> bool:
        npu, groups = torch.device("npu"), dist.distributed_c10d._world.pg_map
        return any(npu in g._device_types and g._get_backend(npu) is instance for g in groups)


class ProcessGroupHCCL(metaclass=_StandsForGloo):
    """The class of a group's npu back end."""

    @dataclass
    class Options:
        """They have no effect: they tune a device's streams and buffers."""

        is_high_priority_stream: bool = False
        hccl_config: dict[str, Any] = field(default_factory=dict)


def _is_available() -> bool:
    """Whether the hccl back end is available."""
    return dist.is_available() and dist.is_gloo_available()


def register() -> None:
    vars(dist)["is_hccl_available"] = _is_available
    if not _is_available():
        return
    dist.Backend.register_backend("hccl", ProcessGroupHCCL, devices=["npu"])
    dist.Backend.default_device_backend_map["npu"] = "hccl"
    for name in collectives.NAMES:
        kernel = functools.partial(_kernel, name)
        native.library_for("c10d").impl(name, kernel, "BackendSelect", with_keyset=True)
    _add_coalescing()
    _abandon_receives_at_shutdown()
