"""One workload's figures."""

import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import foothill
from foothill.backends.cpu import settings
from foothill.bench import floor, peers, timing
from foothill.bench.floor import Stream
from foothill.bench.workloads import Workload
from foothill.core import tensor
from foothill.reference.accuracy import Verdict


class Peer(NamedTuple):
    name: str
    seconds: float
    verdict: Verdict  # of its result's first piece


@dataclass(frozen=True)
class Figures:
    bytes_moved: int
    seconds: float  # allocating its outputs, as the peers do
    preallocated_seconds: float
    floor_seconds: float
    memcpy_seconds: float
    verdict: Verdict
    peers: list[Peer]  # fastest first
    broken_peers: list[str]
    twin_seconds: float | None = None  # preallocated


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()


def machine() -> str:
    return f"{processor()}, {settings.get_isa()}, {foothill.get_num_threads()} threads"


def streams(workload: Workload, result: Any) -> tuple[list[Stream], list[Stream]]:
    """The bytes that must be read, and those that must be written."""

    def stream(array: Any, share: float = 1) -> Stream:
        view = tensor.read("array", array)
        return Stream(view.address, int(view.spec.size * view.spec.itemsize * share))

    outputs = result if isinstance(result, tuple) else [result]
    reads = [stream(each, workload.share_read) for each in workload.sources()]
    return reads, [stream(each) for each in outputs if each is not None and each.ndim]


def measure(workload: Workload, rounds: int) -> Figures:
    workload, calls = peers.enter(workload) if workload.has_peers else (workload, {})
    peer_verdicts, broken = {}, []
    for name, call in calls.items():
        try:
            result = call()
        except Exception as failure:  # torch.compile needs a C++ compiler, for one
            broken.append(f"{name}: {str(failure).strip().splitlines()[0]}")
        else:
            peer_verdicts[name] = next(workload.verdicts(result))

    result = workload.bound()()
    verdict = workload.verdict(result)
    seconds = timing.medians(
        {"foothill": workload.bound(), **{name: calls[name] for name in peer_verdicts}}, rounds
    )

    reads, writes = streams(workload, result)
    size = sum(stream.size for stream in reads + writes)
    loops = [workload.preallocated(result), floor.floor(reads, writes), floor.memcpy(size)]
    if workload.twin:
        _, twin = workload.twin
        loops.append(twin.preallocated(twin.bound()()))
    own, least, copy, *twins = timing.medians(dict(enumerate(loops)), rounds).values()
    timed = [Peer(name, seconds[name], each) for name, each in peer_verdicts.items()]
    timed.sort(key=lambda peer: peer.seconds)
    return Figures(size, seconds["foothill"], own, least, copy, verdict, timed, broken, *twins)
