"""What the runtime asks of the operating system."""

import contextlib
import ctypes
import importlib
import os
import re
import resource
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from foothill import _native

_process = ctypes.CDLL(None)


def is_accessible(address: int, size: int, write: bool = False) -> bool:
    """False if touching the bytes would end the process, where the system can tell."""
    return 0 <= address < 2**63 - size and _native.acl.is_accessible(address, size, write)


def _number(path: str, pattern: str) -> int:
    match = re.search(pattern, Path(path).read_text(), re.MULTILINE)
    if not match:
        raise OSError(f"{path} gives no figure")
    return int(match[1])


def free_memory() -> int:
    """In bytes. Mapping more than this succeeds, but filling it gets the process killed."""
    limits = [sys.maxsize]
    with contextlib.suppress(OSError):
        limits.append(1024 * _number("/proc/meminfo", r"^MemAvailable: *(\d+)"))
    with contextlib.suppress(OSError):
        used = _number("/sys/fs/cgroup/memory.stat", r"^anon (\d+)")
        limits.append(_number("/sys/fs/cgroup/memory.max", r"^(\d+)") - used)
    return min(limits)


def total_memory() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with contextlib.suppress(OSError):
        limits.append(_number("/sys/fs/cgroup/memory.max", r"^(\d+)"))
    return min(limits)


def room_to_map() -> int | None:
    """How many more bytes `ulimit -v` and `ulimit -d` let the process map. None if unlimited."""
    rooms = []
    for limit, field in (resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData"):
        if (allowed := resource.getrlimit(limit)[0]) != resource.RLIM_INFINITY:
            with contextlib.suppress(OSError):
                allowed -= 1024 * _number("/proc/self/status", rf"^{field}:\s*(\d+)")
            rooms.append(allowed)
    return min(rooms, default=None)


class SignalAction(ctypes.Structure):
    """Room for any system's struct sigaction, whose fields need not be known to copy it."""

    _fields_ = (("words", ctypes.c_uint64 * 32),)


_sigaction = ctypes.PyDLL(None).sigaction


def signal_action(number: int) -> SignalAction:
    _sigaction(number, None, ctypes.byref(action := SignalAction()))
    return action


def set_signal_action(number: int, action: SignalAction) -> None:
    _sigaction(number, ctypes.byref(action), None)


# A fault belongs to the thread that causes it, and must reach its handler.
_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}
_PROGRAMS_SIGNALS = [int(number) for number in signal.valid_signals() - _FAULTS]

# The public module wraps each signal in an enum, which would cost more than the rest of a call.
raw_signal: Any = importlib.import_module("_signal")


@contextlib.contextmanager
def signals_blocked() -> Iterator[None]:
    """A thread that is started meanwhile never takes a signal that was meant for the program."""
    before = raw_signal.pthread_sigmask(signal.SIG_BLOCK, _PROGRAMS_SIGNALS)
    try:
        yield
    finally:
        raw_signal.pthread_sigmask(signal.SIG_SETMASK, before)


# LeakSanitizer cannot follow Python's pointers, so it would blame the client for them.
hide_thread_from_leak_checker = getattr(_process, "__lsan_disable", lambda: None)
