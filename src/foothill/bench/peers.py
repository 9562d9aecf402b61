"""Finds the peers that are installed, and puts them on foothill's thread count."""

from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from foothill.backends.cpu.settings import get_num_threads
from foothill.bench.job import Job
from foothill.catalog.record import Peers
from foothill.core import tensor

_PACKAGES = {
    "torch": "PyTorch (eager, compile and ATen)",
    "scipy": "BLAS snrm2",
    "threadpoolctl": "BLAS on the same thread count",
}


def missing() -> list[str]:
    return [f"{peer}: needs {name}" for name, peer in _PACKAGES.items() if not find_spec(name)]


def as_tensor(array: Any) -> Any:
    """Shares a NumPy array's memory."""
    import torch

    dtype = getattr(torch, tensor.read("array", array).spec.dtype)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)


def functions(job: Job) -> Peers:
    """The record's peers. torch.compile gets the eager one, or on a GPU the first."""
    is_torch = tensor.is_pytorch(job.sources()[0])
    peers = (
        job.record.array_peers(job.arguments) if tensor.is_in_host_memory(job.sources()[0]) else {}
    )
    peers |= job.record.peers(job.arguments) if is_torch else {}
    on_gpu = not tensor.is_in_host_memory(job.sources()[0])
    if source := peers.get("eager") or (on_gpu and next(iter(peers.values()), None)):
        import torch

        torch.compiler.reset()  # or the limit on recompilations would fall back to eager
        peers["compile"] = torch.compile(source, fullgraph=True, dynamic=False)
    return peers


def enter(job: Job) -> tuple[Job, dict[str, Callable[[], Any]]]:
    """Returns the job with the kind of array that its peers take, and a bound call of each."""
    if find_spec("torch"):
        import torch

        torch.set_num_threads(get_num_threads())
        job = replace(job, convert=as_tensor)
    calls = {name: job.bound(function) for name, function in functions(job).items()}
    if find_spec("threadpoolctl"):  # after the peers have loaded their BLAS
        from threadpoolctl import threadpool_limits

        threadpool_limits(get_num_threads(), "blas")
    return job, calls
