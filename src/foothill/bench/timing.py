"""Times calls in alternation, so that a change in the machine's load falls on all of them."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

Key = TypeVar("Key")

# A sample is the mean of as many calls as fill this time.
_SAMPLE_SECONDS = 0.02


def _sample(call: Callable[[], object], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def medians(calls: Mapping[Key, Callable[[], object]], rounds: int) -> dict[Key, float]:
    """The median seconds of each call, after a warm-up."""
    repeats = {}
    for key, call in calls.items():
        call()
        repeats[key] = max(round(_SAMPLE_SECONDS / min(_sample(call, 1), _sample(call, 1))), 1)
    samples: dict[Key, list[float]] = {key: [] for key in calls}
    for _ in range(rounds):
        for key, call in calls.items():
            samples[key].append(_sample(call, repeats[key]))
    return {key: statistics.median(seconds) for key, seconds in samples.items()}
