"""Settings, imports, threads, forks and memory."""

import mmap
import pickle
import sys
import threading
import time

import numpy as np
import pytest
from support import normal, refused, run_python

import foothill


def test_import_is_light():
    source = """
        import sys, numpy, foothill, foothill.acl
        x = numpy.ones((2, 4), numpy.float16)
        foothill.add_rms_norm_quant(x, x, x[0], 0.5)
        print({"torch", "triton", "typer", "rich", "scipy", "ml_dtypes"} & set(sys.modules))
    """
    assert run_python(source) == "set()"


def test_a_result_brings_its_own_type():
    source = """
        import numpy, foothill
        x = numpy.ones((1, 4), numpy.float16)
        y, _, _ = foothill.add_rms_norm_quant(x, x, x[0], 0.5, dtype="float8_e5m2")
        print(y.dtype.name, y.tolist())
    """
    assert run_python(source) == "float8_e5m2 [[2.0, 2.0, 2.0, 2.0]]"


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"FOOTHILL_NUM_THREADS": "3", "FOOTHILL_ISA": "Baseline"}, "3 baseline"),
        ({"FOOTHILL_NUM_THREADS": "", "OMP_NUM_THREADS": "1"}, "1 "),
        ({"FOOTHILL_NUM_THREADS": "0"}, "FOOTHILL_NUM_THREADS is 0"),
        ({"FOOTHILL_NUM_THREADS": "many"}, "FOOTHILL_NUM_THREADS is 'many'"),
        ({"FOOTHILL_ISA": "altivec"}, "FOOTHILL_ISA is 'altivec'; this processor runs baseline"),
    ],
)
def test_environment(environment, expected):
    source = """
        import foothill
        try:
            foothill.normf(1, [1])
            print(foothill.get_num_threads(), foothill.backends.cpu.settings.get_isa())
        except foothill.AclError as refusal:
            print(refusal)
    """
    assert run_python(source, **environment).startswith(expected)


@pytest.mark.parametrize("n", [0, -1, 10**6, 1.5, "2"])
def test_bad_thread_count(n):
    with refused("n is"):
        foothill.set_num_threads(n)


def test_kernels_release_the_gil():
    """With no forced switches, the other thread runs only if the kernel lets it."""
    a, state, seen = np.broadcast_to(np.float32(1), 10**7), ["outside"], set()
    foothill.norm(a)

    def watch():
        while state[0] != "done":
            seen.add(state[0])
            time.sleep(0.0001)

    watcher, interval = threading.Thread(target=watch), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        watcher.start()
        state[0] = "inside"
        for _ in range(50):
            foothill.norm(a)
    finally:
        state[0] = "done"
        sys.setswitchinterval(interval)
        watcher.join()
    assert "inside" in seen


def test_a_forked_child_computes():
    source = """
        import os, numpy, foothill
        a = numpy.ones(10**6, "float32")
        foothill.norm(a)
        if os.fork() == 0:
            print(foothill.norm(a), foothill.get_num_threads(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(source, FOOTHILL_NUM_THREADS="2") == "1000.0 1"


@pytest.mark.parametrize(
    "view", ["ones(s, t)", "ones((*s[:-1], s[-1] + 8), t)[..., 8:]", "ones(s[::-1], t).T"]
)
@pytest.mark.parametrize(
    ("inputs", "call"),
    [
        (
            "x, y, out = (view((8192, 4096), t) for t in ('f2', 'i1', 'f2'))",
            "add_rms_norm_quant(x, x, x[0], 0.1, out=(y, None, out))",
        ),
        (
            "x, out = view((1, 64, 64, 256, 256), 'f2'), view((1, 64, 32, 128, 128), 'f2')",
            "upsample_nearest3d_backward(x, out.shape, out=out)",
        ),
        (
            "x, out = view((1, 128, 8, 256, 256), 'f4'), view((1, 128, 8, 256), 'f4')",
            "exp_segsum_backward(x, x, out=out)",
        ),
        (
            "x = view((1, 2, 1, 2**16, 2**8), 'f4')",
            "upsample_nearest3d_backward(x, (2, 1, 1), layout='NDHWC')",
        ),
        ("x = view((2**26,), 'f4')[::-1]", "normf(x.size, x)"),
    ],
)
def test_extra_memory_is_under_16_megabytes(inputs, call, view):
    source = f"""
        import foothill
        from numpy import ones

        def peak():
            with open("/proc/self/status") as status:
                return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))

        view = lambda s, t: {view}
        {inputs}
        before = peak()
        foothill.{call}
        print(peak() - before)
    """
    assert int(run_python(source, FOOTHILL_NUM_THREADS="4")) < 16_000


def test_long_tables_are_not_kept():
    source = """
        import foothill, numpy
        for size in range(2**20 - 40, 2**20):
            foothill.upsample_nearest3d_backward(numpy.ones((1,) * 5, "f2"), (1, 1, size))
            print(open("/proc/self/statm").read().split()[1])
    """
    first, *_, last = map(int, run_python(source).split())
    assert (last - first) * mmap.PAGESIZE < 50e6


def test_errors_survive_pickling():
    with pytest.raises(ValueError, match="missing") as refusal:
        foothill.exp_segsum(None, out=normal(1))
    assert pickle.loads(pickle.dumps(refusal.value)).code == 161001
