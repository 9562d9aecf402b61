"""The faults of order and of memory that the device finds. docs/reference/faults.md shows each.

They are noticed in csrc/device, and in agreement.py, under the names used here.
"""

import sys

from foothill.core import limits, violations
from foothill.core.violations import Fault
from foothill.npu.device import native

_WAIT_FOR_THE_COPY = "call synchronize() on the copy's stream, or on an event recorded after it"

FAULTS = {
    "race": Fault(
        "two streams race for a tensor",
        "make the second stream wait for the first, with wait_stream or an event",
    ),
    "race with a collective": Fault(
        "a tensor is used while a collective may still be using it",
        "call wait() on the collective's work first, from the stream that uses the tensor",
    ),
    "reuse": Fault(
        "a freed tensor's memory may be reused while another stream is still using it",
        "call record_stream on the tensor with the stream that uses it, or make the stream that "
        "made it wait for that one",
    ),
    "early read": Fault(
        "the host uses a non_blocking download before it has arrived",
        f"{_WAIT_FOR_THE_COPY}, or drop non_blocking",
    ),
    "early write": Fault(
        "the host changes a non_blocking upload's source before it has been read",
        f"{_WAIT_FOR_THE_COPY}, or use a new buffer",
    ),
    "early view": Fault(
        "NumPy has used a non_blocking download before it arrived",
        f"{_WAIT_FOR_THE_COPY}, or drop non_blocking",
        is_certain=False,
    ),
    "poison": Fault(
        "the host has read poison, which stands for memory that was never written",
        "if those values matter, write that memory first, as torch.zeros does",
        is_certain=False,
    ),
    "disagreement": Fault(
        "two ranks disagree about a collective",
        "make every rank call the group's collectives in one order, with one type and count",
    ),
    "fork": Fault(
        "a forked child cannot use a device that its parent had started",
        "use the 'spawn' start method, or fork before the first use of the device",
    ),
    "wait in a capture": Fault(
        "the host cannot wait for the device while a graph is being captured",
        "move that out of the capture. To upload, copy from pinned memory with non_blocking=True",
    ),
    "generator in a capture": Fault(
        "a generator cannot be seeded or moved while a graph is being captured",
        "move that out of the capture",
    ),
    "unjoined": Fault(
        "a stream has joined a capture, and has not been waited for",
        "make the capturing stream wait for it before the capture ends",
    ),
    "freed under a graph": Fault(
        "a graph uses memory that has been freed since its capture",
        "keep the tensor, and change its values with copy_",
    ),
    "stall": Fault(
        "a stream would wait for ever, because an update is missing",
        "call update() once for each replay(), or record the ExternalEvent",
    ),
}

# How long the host waits for a stalled stream, in case another thread is about to update it.
_SECONDS_FOR_AN_UPDATE = 10


def report(kind: str, facts: list[str]) -> None:
    limits.report_fault(FAULTS[kind], facts)


def register() -> None:
    for prefix in [*(f"{package}." for package in violations.LIBRARIES), violations.TRACED_GRAPH]:
        native.operators.ignore_frames(prefix)
    native.implement("report_fault", report)
    native.implement("mode", lambda: limits.MODES.index(limits.mode()))
    native.implement(
        "seconds_to_wait_for_update",
        lambda: _SECONDS_FOR_AN_UPDATE if len(sys._current_frames()) > 1 else 0,
    )
