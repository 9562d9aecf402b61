"""Tells foothill_startup.usage whether this process has put anything on the device."""

import atexit
import multiprocessing.util
import os

from foothill.npu.device import native, options
from foothill_startup import usage

# The process that has noted its start. A forked child must not take that back.
_starter: int | None = None


def note_start() -> None:
    global _starter
    _starter = os.getpid()
    usage.note(usage.STARTED)
    if multiprocessing.parent_process():  # a forked worker ends without running atexit's functions
        multiprocessing.util.Finalize(None, _note_end, exitpriority=0)


def note_use() -> bool:
    """Notes it if any device's account shows a tensor, and returns whether one does."""
    values = native.AccountValues()
    for index in range(options.MOST_DEVICES):
        native.functions().read_account(index, values)
        if any(values):
            usage.note(usage.USED)
            return True
    return False


def _note_end() -> None:
    if not note_use() and _starter == os.getpid():
        usage.note(usage.IDLE)


def register() -> None:
    usage.note(usage.IMPORTED)
    atexit.register(_note_end)
