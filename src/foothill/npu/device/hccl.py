"""The `hccl` back end of torch.distributed: a gloo group that works on CPU twins.

Each c10d operator gets a kernel just above the device's, which checks the call, makes twins and
hands them to collectives.py. Every send, receive and collective returns the one kind of work object
in csrc/device/collectives.h.
"""

import atexit
import enum
import functools
import multiprocessing.util
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.utils._pytree import tree_map_only

from foothill.npu.device import agreement, collective_checks, collectives, native, repeats
from foothill.npu.device.collective_checks import PUBLIC_NAMES
from foothill.npu.device.collectives import Arguments, tensors_in
from foothill.npu.device.launches import Kernel, Launch, Use

# How long an exiting process waits for its peers to take what it has sent.
_SECONDS_AT_EXIT = 60
_SECONDS_TO_CLEAN_UP = 0.1


class Kind(enum.IntEnum):
    """In the order of `Kind` in unfinished.h."""

    COLLECTIVE, BARRIER, SEND, RECEIVE = range(4)


_KINDS = {
    "barrier": Kind.BARRIER,
    "send": Kind.SEND,
    "recv_": Kind.RECEIVE,
    "recv_any_source_": Kind.RECEIVE,
}


def _timeout_ms(group: Any) -> int:
    backend = group._get_backend(torch.device("npu"))
    # TORCH_DISTRIBUTED_DEBUG puts a wrapper around it.
    timeout: timedelta = getattr(backend, "wrapped_pg", backend).options._timeout
    return timeout // timedelta(milliseconds=1)


def _lane_of(kind: Kind, arguments: Arguments) -> str:
    """A group's collectives keep their order, and so do its transfers of one kind, peer and tag."""
    is_transfer = "tag" in arguments
    return f"{kind} {collectives.peer_of(arguments)} {arguments['tag']}" if is_transfer else ""


def _compare_with_peers(name: str, arguments: Arguments) -> None:
    group, channel = collectives.group_of(arguments), "collectives"
    calls = agreement.of(group)
    calls.has_lost_count |= name == "recv_any_source_"
    if name == "send":
        channel = f"{group.rank()} to {arguments['dst']} with {arguments['tag']}"
    elif name.startswith("recv"):
        if calls.has_lost_count:
            return
        channel = f"{arguments['src']} to {group.rank()} with {arguments['tag']}"
    if group.size() > 1:
        mine = collective_checks.described(name, arguments)
        if native.functions().is_in_fused_call():
            mine = mine._replace(text="a torch_npu call", essence=f"fused {mine.essence}")
        calls.check(group, channel, mine)


def _start(
    name: str, arguments: Arguments, lane: str, stream: int, launch: Launch | None = None
) -> Any:
    """Hands one operator to gloo. Returns its work, which ends on `stream`."""
    kind, group = _KINDS.get(name, Kind.COLLECTIVE), collectives.group_of(arguments)
    first = next(iter(arguments))
    operands, results = tensors_in(arguments), tensors_in(arguments[first])
    native.operators.wait_for_earlier_results(operands)

    # gloo takes every tensor for a plain run of memory, so any other goes through a copy.
    twins = tree_map_only(Tensor, native.operators.host_twin, arguments)
    plain = tree_map_only(Tensor, Tensor.contiguous, twins)
    prepared = collectives.prepare(name, plain)
    targets, sources = [*prepared.targets], [*prepared.sources]
    if Use.WRITES in collective_checks.uses_of(name, arguments)[first]:
        for twin, copy in zip(tensors_in(twins[first]), tensors_in(plain[first]), strict=True):
            if copy is not twin:
                targets.append(twin)
                sources.append(copy)

    _compare_with_peers(name, arguments)
    work = prepared.start()
    if launch:
        launch.finish()
    place = arguments["process_group"], kind, lane, operands[0].device, stream
    failing = _timeout_ms(group), agreement.of(group).verdict_key
    last_step = list(prepared.sums), targets, sources
    return native.operators.device_work(work, *place, *failing, operands, results, *last_step)


def _communicate(name: str, arguments: Arguments) -> Any:
    """Runs one operator on npu tensors, or keeps it for a graph. Returns its work."""
    kind, group = _KINDS.get(name, Kind.COLLECTIVE), collectives.group_of(arguments)
    device = tensors_in(arguments)[0].device
    if native.functions().is_in_fused_call():
        # The checks and graphs have seen the whole torch_npu call, as a kernel on this stream.
        repeats.forbid()
        return _start(name, arguments, "fused", torch.accelerator.current_stream(device).stream_id)
    collective_checks.check_limits(name, arguments)
    lane = _lane_of(kind, arguments)
    stream = native.operators.enter_lane(group.group_name, lane, device)
    uses = collective_checks.uses_of(name, arguments)
    kernel = Kernel(PUBLIC_NAMES[name], functools.partial(_communicate, name), None, uses)
    launch = Launch(kernel, arguments, device, stream)
    if launch.admit():
        return _start(name, arguments, lane, stream, launch)
    launch.defer()
    if kind is Kind.BARRIER:
        torch.accelerator.synchronize(device)
    results = tensors_in(next(iter(arguments.values())))
    return native.operators.deferred_work(device, stream, results)


def _kernel(name: str, keys: DispatchKeySet, *values: Any) -> Any:
    operator = collectives.operator_named(name)
    if not keys.has(DispatchKey.PrivateUse1):
        return operator.redispatch(keys.remove(DispatchKey.BackendSelect), *values)
    names = [argument.name for argument in operator._schema.arguments]
    work = _communicate(name, dict(zip(names, values, strict=False)))
    return (values[0], work) if len(operator._schema.returns) == 2 else work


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


def _let_gloo_clean_up() -> None:
    """Its threads need the GIL to drop a call's tensors, which they do after waking the waiter.

    If Python is finalizing by then, the process aborts. They cannot be joined from here.
    """
    time.sleep(_SECONDS_TO_CLEAN_UP)


@functools.cache
def _arrange_to_finish(process_id: int) -> None:
    """The argument is the cache's key, so that this happens once in each process."""
    atexit.register(_let_gloo_clean_up)
    if multiprocessing.parent_process():  # such a child may never run atexit's handlers
        multiprocessing.util.Finalize(None, _finish_in_a_child, exitpriority=0)
    else:
        atexit.register(lambda: _has_finished_sending() or native.functions().fail_at_exit())


def _group_served_by(backend: object) -> Any:
    """The group whose npu back end that is, or None."""
    npu = torch.device("npu")
    groups = [group for group in dist.distributed_c10d._world.pg_map if npu in group._device_types]
    return next((group for group in groups if group._get_backend(npu) is backend), None)


def _add_comm_names() -> None:
    """The class is gloo's, so the method must be absent from a back end that serves the CPU."""

    def method_of(backend: object) -> Callable[..., str]:
        if (group := _group_served_by(backend)) is None:
            raise AttributeError("only a group's hccl back end has get_hccl_comm_name")

        def get_hccl_comm_name(rankid: int, init_comm: bool = True) -> str:
            """The name by which the torch_npu calls know the group. It is the same on all ranks."""
            if rankid < 0:
                raise ValueError(f"rankid is {rankid}; it must be 0 or more")
            return str(group.group_name)

        return get_hccl_comm_name

    backend_class: Any = torch._C._distributed_c10d.Backend
    backend_class.get_hccl_comm_name = property(method_of)


class _StandsForGloo(type):
    """A Python subclass of gloo's class would lose its type on the way through C++."""

    def __call__(cls, store: Any, rank: int, size: int, timeout: timedelta) -> Any:
        _arrange_to_finish(os.getpid())
        agreement.note_new_group(store, rank)
        return dist.ProcessGroupGloo(store, rank, size, timeout)

    def __instancecheck__(cls, instance: object) -> bool:
        return _group_served_by(instance) is not None


class ProcessGroupHCCL(metaclass=_StandsForGloo):
    """The class of a group's npu back end."""

    @dataclass
    class Options:
        """They have no effect: they tune a device's streams and buffers."""

        is_high_priority_stream: bool = False
        hccl_config: dict[str, Any] = field(default_factory=dict)
        op_timeout: timedelta | None = None
        global_ranks_in_group: list[int] = field(default_factory=list)
        group_id: str = ""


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
    _add_comm_names()
    _abandon_receives_at_shutdown()
