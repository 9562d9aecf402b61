"""One workload's figures."""

import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from foothill.backends.cpu import settings
from foothill.bench import peers, roofline, timing, vllm
from foothill.bench.job import Job
from foothill.bench.roofline import ByteSpan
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
    roofline_seconds: float
    memcpy_seconds: float
    verdict: Verdict
    peers: list[Peer]  # fastest first
    broken_peers: list[str]
    twin_seconds: float | None = None  # preallocated
    race: vllm.Outcome | None = None
    ordinary_roofline_seconds: float | None = None  # without streaming stores
    # Allocating its outputs, but timed in alternation with the preallocated call.
    fresh_seconds: float | None = None


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()


def machine() -> str:
    return f"{processor()}, {settings.get_isa()}, {settings.get_num_threads()} threads"


def spans(job: Job, result: Any) -> tuple[list[ByteSpan], list[ByteSpan]]:
    """The bytes that must be read, and those that must be written."""

    def span(array: Any, share: float = 1) -> ByteSpan:
        view = tensor.read("array", array)
        return ByteSpan(view.address, int(view.spec.size * view.spec.itemsize * share))

    outputs = result if isinstance(result, tuple) else [result]
    reads = [span(source, job.workload.share_read) for source in job.sources()]
    return reads, [span(output) for output in outputs if output is not None and output.ndim]


def measure(job: Job, rounds: int) -> Figures:
    job, calls = peers.enter(job) if job.workload.has_peers else (job, {})
    peer_verdicts, broken = {}, []
    for name, call in calls.items():
        try:
            result = call()
        except Exception as failure:  # torch.compile needs a C++ compiler, for one
            broken.append(f"{name}: {str(failure).strip().splitlines()[0]}")
        else:
            peer_verdicts[name] = next(job.verdicts(result))

    result = job.bound()()
    verdict = job.verdict(result)
    seconds = timing.medians(
        {"foothill": job.bound(), **{name: calls[name] for name in peer_verdicts}}, rounds
    )

    reads, writes = spans(job, result)
    size = sum(span.size for span in reads + writes)
    rooflines = [
        roofline.fastest_loop(reads, writes, bypass_cache) for bypass_cache in (False, True)
    ]
    loops = [job.preallocated(result), job.bound(), *rooflines, roofline.memcpy(size)]
    if twin := job.twin:
        loops.append(twin.preallocated(twin.bound()()))
    medians = timing.medians(dict(enumerate(loops)), rounds)
    own, fresh, ordinary, streaming, copy, *twins = medians.values()
    timed = [
        Peer(name, seconds[name], peer_verdict) for name, peer_verdict in peer_verdicts.items()
    ]
    timed.sort(key=lambda peer: peer.seconds)
    return Figures(
        bytes_moved=size,
        seconds=seconds["foothill"],
        preallocated_seconds=own,
        roofline_seconds=min(ordinary, streaming),
        memcpy_seconds=copy,
        verdict=verdict,
        peers=timed,
        broken_peers=broken,
        twin_seconds=twins[0] if twins else None,
        race=vllm.race(job, rounds),
        ordinary_roofline_seconds=ordinary,
        fresh_seconds=fresh,
    )
