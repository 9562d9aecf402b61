"""The runtime from Python. tests/acl/c/ holds the rest of its rules."""

import weakref

import numpy as np
import pytest
from support import F32, run_python

from foothill import acl
from foothill.acl.runtime import blocks, system
from foothill.core.tensor import overlap


def test_work_is_queued_and_keeps_its_arrays(stream, gate):
    result = np.zeros((1, 1, 4), F32)
    size, executor, _ = acl.aclnnExpSegsumBackwardGetWorkspaceSize(
        *np.ones((2, 1, 1, 4, 4), F32), result
    )
    assert acl.aclnnExpSegsumBackward(bytearray(size), size, executor, stream) == 0
    del executor
    assert not result.any()
    assert acl.aclrtMemcpy(bytearray(4), 4, result, 4, acl.ACL_MEMCPY_HOST_TO_HOST) == 100000
    gate.set()
    assert acl.aclrtSynchronizeStream(stream) == 0
    assert result.ravel().tolist() == [0, 3, 4, 3]


def test_device_memory_and_descriptors(stream):
    grad, result = np.arange(1, 33, dtype=F32), np.zeros(4, F32)
    memory, _ = acl.aclrtMalloc(1024, acl.ACL_MEM_MALLOC_HUGE_FIRST)
    assert acl.aclrtMemcpyAsync(memory, 1024, grad, 128, acl.ACL_MEMCPY_HOST_TO_DEVICE, stream) == 0
    source, target = (
        acl.aclCreateTensor(shape, acl.ACL_FLOAT, None, offset, acl.ACL_FORMAT_NDHWC, shape, memory)
        for shape, offset in [((4, 2, 2, 2, 1), 0), ((4, 1, 1, 1, 1), 32)]
    )
    sizes = acl.aclCreateIntArray([2, 2, 2]), (4, 1, 1, 1, 1)
    size, executor, _ = acl.aclnnUpsampleNearest3dBackwardGetWorkspaceSize(
        source, *sizes, 2, 2, 2, target
    )
    assert acl.aclnnUpsampleNearest3dBackward(memory + 512, size, executor, stream) == 0
    kind = acl.ACL_MEMCPY_DEVICE_TO_HOST
    assert acl.aclrtMemcpyAsync(result, 16, memory + 128, 16, kind, stream) == 0
    assert acl.aclrtSynchronizeStream(stream) == 0
    assert result.tolist() == [36, 100, 164, 228]


@pytest.mark.parametrize(
    ("target", "word"),
    [(bytes(8), "read-only"), (np.zeros(7, np.uint8), "7 bytes"), (np.zeros(8)[::2], "contiguous")],
)
def test_unfit_host_arrays(stream, target, word):
    assert acl.aclrtMemset(target, 8, 1, 8) == 100000
    assert word in acl.aclGetRecentErrMsg()


def test_a_request_beyond_free_memory_is_never_filled(stream, monkeypatch):
    assert 0 < system.free_memory() < 2**50
    monkeypatch.setattr(system, "free_memory", lambda: 2**25)
    assert acl.aclrtMalloc(2**26) == (None, acl.ACL_ERROR_BAD_ALLOC)
    assert not blocks.live()


def test_exit_finishes_queued_work_and_a_fork_is_refused():
    source = """
        import atexit, os, sys, numpy
        atexit.register(lambda: print(array[-1]))
        from foothill import acl
        acl.aclInit(None)
        stream, array = acl.aclrtCreateStream()[0], numpy.zeros(1 << 26, "uint8")
        for value in range(20):
            acl.aclrtMemsetAsync(array, array.size, value, array.size, stream)
        if os.fork() == 0:
            print(acl.aclrtSynchronizeStream(stream), acl.aclFinalize(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(source).split() == ["100000", "0", "19"]


def test_earlier_work_on_the_same_stream_is_not_searched(stream, monkeypatch):
    memory, _ = acl.aclrtMalloc(4096)
    monkeypatch.delattr(overlap, "shares")
    assert {acl.aclrtMemsetAsync(memory + i, 64, 0, 64, stream) for i in range(1000)} == {0}


def test_an_executor_does_not_pin_freed_memory(stream):
    memory, _ = acl.aclrtMalloc(64)
    source = acl.aclCreateTensor((1, 1, 4, 4), acl.ACL_FLOAT, None, 0, 2, None, memory)
    result = np.zeros((1, 1, 4), F32)
    _, executor, _ = acl.aclnnExpSegsumBackwardGetWorkspaceSize(source, source, result)
    lease = weakref.ref(blocks.at(memory).lease)
    assert acl.aclrtFree(memory) == 0
    assert executor
    assert lease() is None
