"""Named ranges, which appear in a profiler's trace."""

import contextlib
import functools
import itertools

import torch

from .._missing import missing

__getattr__ = functools.partial(missing, "torch_npu.npu.mstx")

_numbers = itertools.count(1)
_open: dict[int, contextlib.ExitStack] = {}


def mstx_range(
    msg: str, stream: torch.Stream | None = None, domain: str = "default"
) -> torch.profiler.record_function:
    """A decorator, or a context manager. A trace has one timeline for all streams and domains."""
    return _Range(msg)


class _Range(torch.profiler.record_function):
    def _recreate_cm(self) -> "_Range":
        """A decorated function may recurse, so each call gets its own range."""
        return _Range(self.name)


def range_start(message: str, stream: torch.Stream | None = None, domain: str = "default") -> int:
    """Opens a range, and returns its number."""
    number = next(_numbers)
    _open[number] = contextlib.ExitStack()
    _open[number].enter_context(_Range(message))
    return number


def range_end(range_id: int, domain: str = "default") -> None:
    if range_id not in _open:
        raise ValueError(f"no range numbered {range_id!r} is open")
    _open.pop(range_id).close()
