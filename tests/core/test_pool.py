"""Large results reuse memory, and still behave as ordinary arrays and tensors."""

import copy
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import run_python

import foothill
from foothill.core.tensor import pool

LENGTH = 1024  # a result of eight such matrices has 32 MiB


@pytest.fixture(autouse=True)
def empty_pool():
    pool.empty()
    yield
    pool.empty()


def result(library, value=0.0, matrices=8):
    """Its element [0, 1, 0] is exp(value)."""
    return foothill.exp_segsum(library.full((matrices, LENGTH), value, dtype=library.float32))


def test_a_freed_array_is_reused_and_a_live_one_is_not():
    address = result(np).ctypes.data
    # Without the pool, this would be mapped where that one was.
    other = np.empty((8, LENGTH, LENGTH), np.float32)
    view = result(np)[0, 1]
    assert view.base.ctypes.data == address != other.ctypes.data
    result(np, -1.0)
    assert view[0] == 1


def test_an_array_owns_its_data_and_can_be_resized():
    array = result(np)
    assert array.flags.owndata
    for size in (2**24, 2000):
        array.resize(size, refcheck=False)
        assert (array[LENGTH], array[-1]) == (1, 0)


def test_a_freed_tensor_is_reused_as_a_new_one():
    first = result(torch).add_(1)
    storage = first.untyped_storage()._cdata
    del first
    second = result(torch)
    assert (second.untyped_storage()._cdata, second._version) == (storage, 0)
    assert (second[0, 1, 0], second[0, 0, 1], second._base) == (1, 0, None)
    assert second.resize_(2**24)[LENGTH] == 1


@pytest.mark.parametrize(
    ("keep", "read"),
    [
        (lambda y: y[0], lambda view: view[1, 0]),
        (torch.Tensor.numpy, lambda array: array[0, 1, 0]),
        (torch.Tensor.untyped_storage, lambda storage: torch.empty(0).set_(storage)[LENGTH]),
        (lambda y: weakref.ref(y.untyped_storage()), lambda s: torch.empty(0).set_(s())[LENGTH]),
        (torch.Tensor.__dlpack__, lambda capsule: torch.from_dlpack(capsule)[0, 1, 0]),
        (torch._lazy_clone, lambda y: y[0, 1, 0]),
        (copy.copy, lambda y: y[0, 1, 0]),
    ],
)
def test_a_tensor_that_can_be_reached_is_never_overwritten(keep, read):
    kept = keep(result(torch))
    result(torch, -1.0)
    assert read(kept) == 1


@pytest.mark.parametrize(
    "change",
    [torch.Tensor.share_memory_, lambda y: y.untyped_storage().resize_(0), torch.Tensor.numpy],
)
def test_a_storage_that_has_been_changed_is_not_reused(change):
    change(result(torch))
    storage = result(torch).untyped_storage()
    assert (storage.nbytes(), storage.is_shared(), storage.resizable()) == (2**25, False, True)


@pytest.mark.parametrize("library", [np, torch])
def test_threads_never_share_a_result(library):
    def check(value):
        y = result(library, value)
        time.sleep(0.01)
        return float(y[-1, 1, 0]) == pytest.approx(np.exp(value))

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(check, np.linspace(-2, 0, 16)))


def test_the_pool_is_bounded_and_is_emptied_when_idle(monkeypatch):
    monkeypatch.setattr(pool, "_MOST_BYTES", 2**26)
    monkeypatch.setattr(pool, "_IDLE_SECONDS", 0.0)
    with pool._storages._lock:  # which holds the timer back
        storages = [weakref.ref(result(torch).untyped_storage()) for _ in range(3)]
        assert [storage() is None for storage in storages] == [True, False, False]
    assert any(time.sleep(0.05) or storages[-1]() is None for _ in range(1200))


def test_it_can_be_turned_off():
    program = """
        import numpy as np, foothill
        from numpy.core.multiarray import get_handler_name
        result = foothill.exp_segsum(np.zeros((8, 1024), np.float32))
        print(get_handler_name(result), get_handler_name())
    """
    assert run_python(program, FOOTHILL_POOL="0").split() == ["default_allocator"] * 2
    assert run_python(program).split() == ["foothill", "default_allocator"]
