"""Reuses the memory of large results on the host. New pages can cost more than the kernel does.

NumPy tells csrc/python/numpy_pool.cpp when an array is freed. PyTorch has no such hook, so its pool
keeps each result's storage, and reuses one that nothing else can reach any more.
"""

import atexit
import functools
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from foothill import _native
from foothill.core import environment

# malloc itself reuses smaller blocks.
_SMALLEST = 32 * 2**20
# For each of the two libraries.
_MOST_BYTES = 2**29
_IDLE_SECONDS = 3.0


@functools.cache
def _is_on() -> bool:
    return environment.is_on("FOOTHILL_POOL", default=True)


def serves(size: int) -> bool:
    return _is_on() and _SMALLEST <= size <= _MOST_BYTES


def empty() -> None:
    _native.empty_numpy_pool()
    _storages.empty()


def array(make: Callable[[], Any]) -> Any:
    """`make` is np.empty, with its arguments."""
    core = (
        sys.modules.get("numpy._core._multiarray_umath")
        or sys.modules["numpy.core._multiarray_umath"]
    )
    return _native.with_numpy_pool(core._ARRAY_API, _MOST_BYTES, make)


def tensor(make: Callable[[], Any], over: Callable[[Any], Any], size: int) -> Any:
    """`make` gives a new tensor of `size` bytes, and `over` the same one over a given storage."""
    # The profiler would miss a result that is not allocated.
    if sys.modules["torch"].autograd._profiler_enabled():
        return make()
    return _storages.lend(make, over, size)


class _Kept(NamedTuple):
    storage: Any
    address: int
    size: int

    def is_free(self) -> bool:
        """Whether nothing else can reach the storage, and nothing has been done to it."""
        # One reference is this tuple's, and one is getrefcount's argument.
        if sys.getrefcount(self.storage) > 2 or weakref.getweakrefcount(self.storage):
            return False
        storage = self.storage
        return (
            sys.modules["torch"]._C._storage_Use_Count(storage._cdata) == 1
            and (storage.nbytes(), storage.data_ptr()) == (self.size, self.address)
            and storage.resizable()
            and not (storage.is_shared() or vars(storage))
        )


class _Storages:
    """Forgetting a storage is always safe: it then lasts as long as the program holds it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a finalizer may call a kernel
        self._kept: list[_Kept] = []  # the one that was lent longest ago comes first
        self._last_use, self._has_timer = 0.0, False

    def lend(self, make: Callable[[], Any], over: Callable[[Any], Any], size: int) -> Any:
        with self._lock:
            # Taken out first, so that nothing else finds it free meanwhile.
            kept, self._kept = self._kept, []
            found = next(
                (old for old in reversed(kept) if old.size == size and old.is_free()), None
            )
            result = over(found.storage) if found else make()
            kept = [old for old in kept if old is not found]
            kept.append(found or _Kept(result.untyped_storage(), result.data_ptr(), size))
            while sum(old.size for old in kept) > _MOST_BYTES:
                del kept[0]
            self._last_use = time.monotonic()
            if self._has_timer or self._start_timer():
                self._kept = kept
            return result

    def empty(self) -> None:
        with self._lock:
            self._kept = []

    def _start_timer(self) -> bool:
        try:
            threading.Thread(
                target=self._empty_when_idle, name="foothill pool", daemon=True
            ).start()
        except RuntimeError:  # there is no thread to be had, or Python is exiting
            return False
        self._has_timer = True
        return True

    def _empty_when_idle(self) -> None:
        while True:
            with self._lock:
                if (left := self._last_use + _IDLE_SECONDS - time.monotonic()) <= 0:
                    self._kept, self._has_timer = [], False
                    return
            time.sleep(left)


_storages = _Storages()
# A forked child has no timer, and may have inherited the lock from another thread.
os.register_at_fork(after_in_child=lambda: _Storages.__init__(_storages))
# Freeing a storage releases the GIL, and a thread that then finds Python finalizing aborts it.
atexit.register(_storages.empty)
