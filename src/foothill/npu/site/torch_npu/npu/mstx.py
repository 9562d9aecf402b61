"""Named marks and ranges, which appear in a profiler's trace."""

import contextlib
import itertools
from typing import NoReturn

import torch

from .._missing import missing

__all__ = ["mstx"]

_numbers = itertools.count(1)
_open: dict[int, contextlib.ExitStack] = {}


class _Range(torch.profiler.record_function):
    def _recreate_cm(self) -> "_Range":
        """A decorated function may recurse, so each call gets its own range."""
        return _Range(self.name)


class _NamesWhatIsMissing(type):
    def __getattr__(cls, name: str) -> NoReturn:
        missing("torch_npu.npu.mstx", name)


class mstx(metaclass=_NamesWhatIsMissing):
    """A trace has one timeline for all streams and domains."""

    @staticmethod
    def mark(message: str, stream: torch.Stream | None = None, domain: str = "default") -> None:
        """Marks one moment."""
        with _Range(message):
            pass

    @staticmethod
    def mstx_range(
        msg: str, stream: torch.Stream | None = None, domain: str = "default"
    ) -> torch.profiler.record_function:
        """A decorator, or a context manager."""
        return _Range(msg)

    @staticmethod
    def range_start(
        message: str, stream: torch.Stream | None = None, domain: str = "default"
    ) -> int:
        """Opens a range, and returns its number."""
        number = next(_numbers)
        _open[number] = contextlib.ExitStack()
        _open[number].enter_context(_Range(message))
        return number

    @staticmethod
    def range_end(range_id: int, domain: str = "default") -> None:
        if range_id not in _open:
            raise ValueError(f"no range numbered {range_id!r} is open")
        _open.pop(range_id).close()


# `from torch_npu.npu.mstx import range_start` finds these.
mark, mstx_range = mstx.mark, mstx.mstx_range
range_start, range_end = mstx.range_start, mstx.range_end
