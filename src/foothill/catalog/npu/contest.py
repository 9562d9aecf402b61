"""What a workload on the virtual device consists of."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

Timed: TypeAlias = Callable[[], Any]


class Contest(NamedTuple):
    """The first result of `own` must be that of each peer.

    Args:
        tolerance: as a share of the largest value. By default it is a few roundings.
        streamed: the tensors that a call must read. If given, the roofline is the only timed peer.
    """

    own: Timed
    peers: dict[str, Timed]
    tolerance: float | None = None
    streamed: Sequence[Any] = ()


def library(name: str) -> Any:
    """Imported only in the process that has the device."""
    return importlib.import_module(name)


def seeded_torch() -> Any:
    library("torch").manual_seed(0)
    return library("torch")
