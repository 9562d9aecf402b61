"""Finds the peers that are installed, and puts them on foothill's thread count."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

import foothill
from foothill.bench.workloads import Workload

_PACKAGES = {
    "torch": "PyTorch (eager, compile and ATen)",
    "scipy": "BLAS snrm2",
    "threadpoolctl": "BLAS on the same thread count",
}


def missing() -> list[str]:
    return [f"{peer}: needs {name}" for name, peer in _PACKAGES.items() if not find_spec(name)]


def enter(workload: Workload) -> tuple[Workload, dict[str, Callable[[], Any]]]:
    """The workload as the peers have it, and a call of each peer on it."""
    calls: dict[str, Callable[[], Any]] = {}
    if workload.operator == "normf":
        _, a = workload.arguments
        calls["NumPy"] = lambda: np.linalg.norm(a)
        if find_spec("scipy"):
            from scipy.linalg.blas import snrm2

            calls["snrm2"] = lambda: snrm2(a)
        if find_spec("threadpoolctl"):
            from threadpoolctl import threadpool_limits

            threadpool_limits(foothill.get_num_threads(), "blas")
    if find_spec("torch"):
        import torch

        from foothill.bench import torch_peers

        torch.set_num_threads(foothill.get_num_threads())
        tensors = workload.converted(torch_peers.as_tensor)
        calls |= {name: call for name, (call,) in torch_peers.peers_for([tensors]).items()}
        workload = workload if workload.operator == "normf" else tensors
    return workload, calls
