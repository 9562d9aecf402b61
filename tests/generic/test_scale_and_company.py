"""Huge calls, long runs, and processes that foothill shares with threads, forks and PyTorch."""

import mmap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from samples import SAMPLES
from support import F16, MAP_NORESERVE, assert_same_bytes, run_python, thorough

import foothill

pytestmark = pytest.mark.huge

PAST_31_BITS = 2**31 + 2**20


def test_norm_of_more_than_2_to_the_31_elements():
    ones = np.broadcast_to(np.float32(1), PAST_31_BITS)
    assert foothill.normf(PAST_31_BITS, ones) == np.float32(PAST_31_BITS**0.5)


def test_normf_at_offsets_past_32_bits():
    memory = mmap.mmap(-1, 2**36, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE)
    far = np.ndarray(4, np.float32, memory, 0, 2**34)
    far[:] = 0, 3, 0, 4
    assert (foothill.normf(4, far), foothill.normf([2, 4], far).tolist()) == (5, [3, 5])


@pytest.mark.parametrize("shape", [(-1, 4096), (1, -1)], ids=["many rows", "one row"])
def test_add_rms_norm_quant_at_scale(shape):
    x = np.zeros(thorough(PAST_31_BITS, 2**22), F16).reshape(shape)
    ones = np.broadcast_to(F16.type(1), x.shape)
    y, _, _ = foothill.add_rms_norm_quant(x, ones, ones[0], 1 / 64, out=(None, None, x))
    assert y.min() == y.max() == 64
    assert x.view(np.uint16).min() == x.view(np.uint16).max() == 0x3C00


def test_upsampling_at_scale():
    depth = thorough(2050, 2)
    x = np.broadcast_to(
        np.arange(depth // 2, dtype=F16)[:, None, None], (1, 1, depth // 2, 512, 512)
    )
    large = foothill.upsample_nearest3d(x, scales=2)
    assert (large[0, 0, :, -1, -1] == np.arange(depth) // 2).all()
    sums = foothill.upsample_nearest3d_backward(large, x.shape)
    assert (sums.view(np.uint16) == (8 * x[..., :1, :1]).view(np.uint16)).all()


def test_segment_sums_at_scale():
    length = thorough(46_400, 1500)
    ones = foothill.exp_segsum(np.zeros(length, np.float32))
    assert (ones[-1] == 1).all()
    assert ones[:, -1].sum() == 1
    k = np.arange(length)
    np.testing.assert_allclose(foothill.exp_segsum_backward(ones, ones), k * (length - k), 1e-5)


def test_eight_threads_call_at_once():
    samples, start = list(SAMPLES.values()), threading.Barrier(8)
    expected = [sample() for sample in samples]

    def work(seed):
        start.wait()
        for index in np.random.default_rng(seed).integers(0, len(samples), thorough(2000, 60)):
            assert_same_bytes(samples[index](), expected[index])

    foothill.set_num_threads(2)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.parametrize(
    "in_the_parent",
    ["pass", "import foothill; foothill.norm(torch.ones(10**6))"],
    ids=["late", "early"],
)
def test_data_loader_workers(in_the_parent):
    source = f"""
        import torch
        torch.multiprocessing.set_start_method("fork")
        torch.set_num_threads(2)
        torch.ones(10**7).exp().sum()
        {in_the_parent}

        class Norms(torch.utils.data.Dataset):
            def __len__(self):
                return 4

            def __getitem__(self, index):
                import foothill
                return foothill.norm(torch.full([10**6], float(index))), foothill.get_num_threads()

        loader = torch.utils.data.DataLoader(Norms(), 4, num_workers=2)
        print(*(batch.tolist() for batch in next(iter(loader))))
    """
    printed = run_python(source, FOOTHILL_NUM_THREADS="2")
    assert printed == "[0.0, 1000.0, 2000.0, 3000.0] [1, 1, 1, 1]"


@pytest.mark.parametrize("order", ["foothill, torch", "torch, foothill"])
def test_either_import_order_shares_one_pool(order):
    source = f"""
        import os, {order}
        torch.set_num_threads(2)
        a = torch.ones(10**6)
        a.exp()
        before = len(os.listdir("/proc/self/task"))
        print(foothill.norm(a).item(), len(os.listdir("/proc/self/task")) - before, a.sum().item())
    """
    assert run_python(source, FOOTHILL_NUM_THREADS="2") == "1000.0 0 1000000.0"


def test_scratch_memory_that_cannot_be_had():
    source = """
        import mmap, resource, numpy, foothill
        out = numpy.full((1, 1, 1, 1, 1), 7.0)
        grad = numpy.broadcast_to(1.0, (1, 1, 1, 1, 2**20))
        foothill.upsample_nearest3d_backward(grad[..., :9], (1, 1, 1))
        used = int(open("/proc/self/statm").read().split()[0]) * mmap.PAGESIZE
        limits = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**22, limits[1]))
        try:
            foothill.upsample_nearest3d_backward(grad, (1, 1, 1), out=out)
        except MemoryError as failure:
            print(failure, out.item())
        resource.setrlimit(resource.RLIMIT_AS, limits)
        print(foothill.upsample_nearest3d_backward(grad, (1, 1, 1), out=out).item())
    """
    assert run_python(source).split() == ["std::bad_alloc", "7.0", "1048576.0"]


def test_distinct_shapes_leave_memory_flat():
    source = f"""
        import itertools, numpy, foothill
        ones = numpy.ones(10**5, "float32")

        def view(*shape):
            return numpy.ndarray(shape, "float32", ones, strides=[4] * len(shape))

        sizes = itertools.product(range(1, 41), range(1, 26), range(1, 26))
        for index, (a, b, c) in zip(range({thorough(100_000, 20_000)} // 4), sizes):
            foothill.add_rms_norm_quant(view(a, b, c), view(a, b, c), view(c), 0.5)
            foothill.upsample_nearest3d_backward(view(1, 1, a, b, c), (1, 2, 3))
            foothill.exp_segsum_backward(view(a, b, c, c), view(a, b, c, c))
            foothill.norm(view(a, b, c))
            if index >= 1500 and index % 100 == 99:  # the caches are full by now
                print(open("/proc/self/statm").read().split()[1])
    """
    pages = list(map(int, run_python(source).split()))
    assert (max(pages) - pages[0]) * mmap.PAGESIZE < 4e6
