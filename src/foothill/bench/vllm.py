"""Races vLLM's CPU kernels, which work in place or into ready outputs, with foothill doing so too.

vLLM is never imported: only the library that holds those kernels is loaded.
"""

import functools
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from foothill.backends.cpu import settings
from foothill.bench import timing
from foothill.bench.job import Job
from foothill.core import tensor
from foothill.reference.accuracy import Verdict


class Outcome(NamedTuple):
    seconds: float
    own_seconds: float
    verdict: Verdict  # of the first piece of vLLM's result


def _library() -> Path | None:
    """The build for foothill's own instruction set."""
    package = find_spec("vllm")
    if not (package and package.origin and find_spec("torch")):
        return None
    path = Path(package.origin).with_name(f"_C_{settings.get_isa().upper()}.abi3.so")
    return path if path.exists() else None


def missing() -> list[str]:
    return [] if _library() else [f"vLLM: needs its CPU build for {settings.get_isa()}"]


@functools.cache
def _kernels() -> Any:
    import torch

    torch.ops.load_library(str(_library()))
    return torch.ops._C


def race(job: Job, rounds: int) -> Outcome | None:
    """None if vLLM is absent, or has no kernel for this call."""
    if not (job.record.vllm and _library() and tensor.is_pytorch(job.sources()[0])):
        return None
    if not (calls := job.record.vllm(_kernels(), job.arguments)):
        return None
    workload = replace(job.workload, arguments={**job.arguments, **calls.changes})
    verdict = next(replace(job, workload=workload).verdicts(calls.vllm()))
    seconds = timing.medians({"vllm": calls.vllm, "own": calls.own}, rounds)
    return Outcome(seconds["vllm"], seconds["own"], verdict)
