"""One workload's figures on a CUDA device.

Calls are replayed from a CUDA graph, so Python's time does not count. They take turns on enough
copies of the data that none finds its input in the cache.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from foothill.bench import measure as cpu
from foothill.bench import peers, timing
from foothill.bench.job import Job
from foothill.catalog.arrays import Lazy
from foothill.core.errors import AclError
from foothill.reference.accuracy import Verdict

_CACHE_MULTIPLE = 4
_MOST_COPIES = 256


def machine() -> str:
    if not torch.cuda.is_available():
        raise AclError("--device is cuda, but PyTorch sees no CUDA device")
    return f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}"


def _cache_bytes() -> int:
    return int(torch.cuda.get_device_properties().L2_cache_size)


def _replay_of(calls: Sequence[Callable[[], Any]]) -> Callable[[], None]:
    for call in calls:
        call()  # compiles, and uploads tables, neither of which a capture allows
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in calls:
            call()

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return replay


def _on_host(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_on_host, result))
    return None if result is None else result.cpu()


def measure(job: Job, rounds: int, device: str = "cuda") -> cpu.Figures:
    def placed() -> Job:
        """A fresh copy of the data on the device."""
        arrays = {
            name: value._replace(make=functools.partial(job.arguments.__getitem__, name))
            for name, value in job.workload.arguments.items()
            if isinstance(value, Lazy)
        }
        workload = replace(job.workload, arguments=job.arguments | arrays)
        return Job(job.record, workload, lambda array: peers.as_tensor(array).to(device, copy=True))

    def verdict(result: Any) -> Verdict:
        return job.verdict(_on_host(result))

    result = placed().bound()()
    reads, writes = cpu.spans(job, result)
    size = sum(span.size for span in reads + writes)
    count = min(-(-_CACHE_MULTIPLE * _cache_bytes() // size), _MOST_COPIES)
    copies = [placed() for _ in range(count)]
    rivals = {
        name: [copy.bound(peer) for copy in copies]
        for name, peer in peers.functions(copies[0]).items()
    }
    buffers = [torch.ones(2, size // 2, dtype=torch.uint8, device=device) for _ in copies]
    calls: dict[str, Sequence[Callable[[], Any]]] = {
        "foothill": [copy.bound() for copy in copies],
        "preallocated": [copy.preallocated(copy.bound()()) for copy in copies],
        "copy": [functools.partial(pair[0].copy_, pair[1]) for pair in buffers],
        **rivals,
    }
    replays = {name: _replay_of(bound_calls) for name, bound_calls in calls.items()}
    seconds = {name: total / count for name, total in timing.medians(replays, rounds).items()}
    timed = [
        cpu.Peer(name, seconds[name], verdict(bound_calls[0]()))
        for name, bound_calls in rivals.items()
    ]
    timed.sort(key=lambda peer: peer.seconds)
    own = seconds["foothill"], seconds["preallocated"], seconds["copy"], seconds["copy"]
    return cpu.Figures(size, *own, verdict(result), timed, [])
