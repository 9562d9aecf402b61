"""A signal handler that raises: the call finishes or fails, and then the exception arrives."""

import ctypes
import itertools
import os
import signal
import sys
import threading

import numpy as np
import pytest
from support import run_python

from foothill import acl
from foothill.acl import toolkit
from foothill.acl.runtime import blocks, handles, queues

LIBRARY = toolkit.home() / "lib64/libascendcl.so"
SIGNAL = signal.SIGUSR1


class Alarm(Exception):
    pass


def ring(*_):
    raise Alarm


@pytest.fixture(autouse=True)
def stream():
    before = signal.signal(SIGNAL, ring)
    assert acl.aclInit(None) == 0
    yield acl.aclrtCreateStream()[0]
    assert signal.signal(SIGNAL, before) is ring
    assert acl.aclFinalize() == 0


@pytest.fixture(params=[ctypes.CDLL, ctypes.PyDLL])
def library(request):
    loaded = request.param(LIBRARY)
    assert loaded.aclDataTypeSize(acl.ACL_FLOAT) == 4
    return loaded


@pytest.fixture
def gate(stream):
    """The stream does nothing until this is set, and sends a signal if it is waited for."""
    opened, queue = threading.Event(), handles.find("stream", stream, queues.Stream)
    queue.submit("gate", lambda: opened.wait(10))
    wait_for = queue.wait_for

    def wait_after_a_signal(*arguments):
        queue.wait_for = wait_for
        signal.raise_signal(SIGNAL)
        return wait_for(*arguments)

    queue.wait_for = wait_after_a_signal
    yield opened
    opened.set()


def interrupted(function, *arguments):
    """A list of what the function returned. No bytecode runs before that is stored."""
    returned = []
    with pytest.raises(Alarm):
        returned.extend(itertools.starmap(function, [arguments]))
    return returned


def at_each_step(attempt):
    """Runs `attempt` again and again, with the signal sent as the next function is entered."""
    for step in itertools.count():
        steps = itertools.count()

        def trace(frame, *_, step=step, steps=steps):
            if "/foothill/acl/" in frame.f_code.co_filename and next(steps) == step:
                signal.raise_signal(SIGNAL)

        def run(function, *arguments, trace=trace, step=step, steps=steps):
            returned, arrived, before = [], False, sys.gettrace()
            try:
                sys.settrace(trace)
                returned.extend(itertools.starmap(function, [arguments]))
            except Alarm:
                arrived = True
            finally:
                sys.settrace(before)
            assert arrived == (next(steps) > step)
            return returned, arrived

        if not attempt(run):
            assert step > 10
            return


def test_a_c_call_finishes_wherever_the_signal_falls(library):
    def attempt(run):
        source, target = ctypes.c_int32(7), ctypes.c_int32(0)
        size = ctypes.c_size_t(4)
        arguments = ctypes.byref(target), size, ctypes.byref(source), size, 0
        returned, arrived = run(library.aclrtMemcpy, *arguments)
        assert (returned, target.value) == ([0], 7)
        return arrived

    at_each_step(attempt)


def test_a_python_call_does_all_of_its_work_or_none(stream):
    memory, _ = acl.aclrtMalloc(1)
    byte = ctypes.c_uint8.from_address(memory)

    def attempt(run):
        byte.value = 0
        _, arrived = run(acl.aclrtMemsetAsync, memory, 1, 7, 1, stream)
        is_guarded = acl.aclrtMemcpy(bytearray(1), 1, memory, 1, 2) != 0
        assert acl.aclrtSynchronizeStream(stream) == 0
        assert is_guarded == (byte.value == 7)
        assert signal.getsignal(SIGNAL) is ring
        return arrived

    at_each_step(attempt)


def test_an_interrupt_is_not_lost_while_memory_is_released():
    def attempt(run):
        memory, _ = acl.aclrtMalloc(1)
        _, arrived = run(acl.aclrtFree, memory)
        assert not blocks.live() or acl.aclrtFree(memory) == 0
        return arrived

    at_each_step(attempt)


@pytest.mark.parametrize(
    "name",
    [
        "aclrtSynchronizeStream",
        "aclrtDestroyStream",
        "aclrtSynchronizeDevice",
        "aclrtResetDevice",
        "aclFinalize",
    ],
)
@pytest.mark.parametrize("caller", [ctypes.CDLL, ctypes.PyDLL, None])
def test_an_interrupted_wait_fails_and_changes_nothing(stream, gate, name, caller):
    assert acl.aclrtSetDevice(0) == 0
    arguments = [stream] if "Stream" in name else [0] if "Reset" in name else []
    if caller:
        function = getattr(caller(LIBRARY), name)
        assert interrupted(function, *map(ctypes.c_uint64, arguments)) == [500000]
    else:
        assert interrupted(getattr(acl, name), *arguments) == []
    gate.set()
    assert acl.aclrtGetDevice() == (0, 0)
    assert acl.aclrtSynchronizeStream(stream) == 0


def test_a_handler_that_returns_may_make_calls_and_the_wait_goes_on(stream, gate, library):
    def handler(*_):
        assert signal.signal(SIGNAL, ring) is handler
        assert library.aclDataTypeSize(acl.ACL_FLOAT) == 4
        gate.set()

    signal.signal(SIGNAL, handler)
    assert library.aclrtSynchronizeStream(ctypes.c_uint64(stream)) == 0
    assert gate.is_set()


def test_a_copy_from_the_programs_own_memory_is_never_left_running(stream, gate):
    source, target = np.full(4, 7, np.uint8), np.zeros(4, np.uint8)
    threading.Timer(0.1, gate.set).start()
    interrupted(acl.aclrtMemcpyAsync, target, 4, source.ctypes.data, 4, 0, stream)
    assert target.tolist() == [7] * 4


def flags(number):
    """In struct sigaction they follow the handler and a mask of 128 bytes."""
    ctypes.CDLL(None).sigaction(number, None, action := (ctypes.c_int * 64)())
    return action[(8 + 128) // 4]


def test_a_signals_flags_are_kept():
    signal.siginterrupt(SIGNAL, False)
    before = flags(SIGNAL)
    assert acl.aclrtSynchronizeDevice() == 0
    assert flags(SIGNAL) == before != 0


def test_ctrl_c_during_the_first_call_and_then_in_a_loop():
    source = f"""
        import ctypes, itertools, os, signal, sys

        class InterruptNumpy:
            def find_spec(self, name, *_):
                if name == "numpy.linalg":
                    os.kill(os.getpid(), signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.meta_path.insert(0, InterruptNumpy())
        library, returned = ctypes.CDLL({os.fspath(LIBRARY)!r}), []
        try:
            returned.extend(map(library.aclInit, [None]))
        except KeyboardInterrupt:
            print(returned)

        # Each batch of calls runs with no bytecode of the caller's in between, as a C loop does.
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for delay in range(1, 200):
            returned = []
            try:
                signal.setitimer(signal.ITIMER_REAL, delay * 3e-6)
                for _ in range(100_000):
                    returned.extend(map(library.aclDataTypeSize, [0] * 8))
                sys.exit("an interrupt was lost")
            except KeyboardInterrupt:
                assert set(returned) <= {{4}}
        print(signal.getsignal(signal.SIGINT) is signal.default_int_handler)
    """
    assert run_python(source).split() == ["[0]", "True"]
