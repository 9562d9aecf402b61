"""The thread count and the instruction set, which hold for the whole process."""

import functools
import os

from foothill import _native
from foothill.core import attributes
from foothill.core.errors import AclError, describe, listing

# OpenMP ends the process when it cannot start a thread.
_MOST_THREADS = max(256, os.cpu_count() or 1)


def _set_threads(name: str, count: object) -> None:
    if not (isinstance(count, int) and 1 <= count <= _MOST_THREADS):
        raise AclError(f"{name} is {describe(count)}; it must be from 1 to {_MOST_THREADS}")
    _native.set_thread_limit(count)


def _set_isa(name: str, isa: str) -> None:
    if isa.strip().lower() not in supported_isas():
        raise AclError(f"{name} is {isa!r}; this processor runs {listing(supported_isas())}")
    _native.set_active_isa(_native.Isa[isa.strip().lower()])


@functools.cache
def apply_environment() -> None:
    """Runs before the first kernel, so that a bad variable is a refusal and not a failed import."""
    _set_isa("FOOTHILL_ISA", os.environ.get("FOOTHILL_ISA") or supported_isas()[-1])
    threads = os.environ.get("FOOTHILL_NUM_THREADS", "").strip()
    count = int(threads[:20]) if threads.isdecimal() else threads or _native.default_thread_limit()
    _set_threads("FOOTHILL_NUM_THREADS", count)


def set_num_threads(n: int) -> None:
    """Sets how many threads a CPU kernel may use. Results do not depend on it."""
    apply_environment()
    _set_threads("n", attributes.integer("n", n))


def get_num_threads() -> int:
    """How many threads a CPU kernel may use. In a forked child it is 1."""
    apply_environment()
    return _native.thread_limit()


def supported_isas() -> list[str]:
    """Slowest first."""
    return [isa.name for isa in _native.supported_isas()]


def set_isa(isa: str) -> None:
    apply_environment()
    _set_isa("the instruction set", isa)


def get_isa() -> str:
    apply_environment()
    return _native.active_isa().name
