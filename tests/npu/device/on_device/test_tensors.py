"""Tensors, their memory, and what happens on misuse."""

import copy
import gc
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.testing import assert_close

CAPACITY = torch.npu.get_device_properties().total_memory
MIXED = "Expected all tensors to be on the same device"


def npu(*values, **options):
    return torch.tensor(values, device="npu", **options)


def test_ways_to_reach_a_device():
    x = torch.arange(3.0)
    assert not x.is_npu
    for moved, index in [(x.npu(), 0), (x.npu(2), 2), (x.to("npu:1"), 1), (x.npu().to(3), 3)]:
        assert moved.is_npu
        assert moved.device == (moved * 2).device == torch.device("npu", index)
        assert moved.tolist() == [0, 1, 2]
    with torch.npu.device("npu:5"):
        assert torch.ones(1, device="npu").device.index == 5
        assert torch.tril_indices(2, 2, device="npu").device.index == 5
    assert torch.npu.current_device() == 0


def test_a_transfer_copies():
    x = torch.zeros(2)
    there = x.npu()
    back = there.cpu()
    there += 1
    assert x.tolist() == back.tolist() == [0, 0]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x + torch.ones(2),
        lambda x: torch.ones(2) + x,
        lambda x: x + x.npu(1),
        lambda x: x * x[0].npu(1),
        lambda x: torch.cat([x, torch.ones(2)]),
        lambda x: torch.add(x, x, out=torch.empty(2)),
        lambda x: torch.tensor(1.0).add_(x[0]),
        lambda x: torch.nn.functional.embedding(torch.tensor([0]), x[None]),
        lambda x: torch.nn.Linear(2, 2)(x[None]),
        lambda x: torch.nn.functional.conv1d(x[None], torch.ones(1, 1, 1)),
        lambda x: torch.ones(2)[x.long()],
        lambda x: x.set_(torch.ones(2).untyped_storage()),
    ],
)
def test_mixed_devices_are_refused(call):
    x = npu(1.0, 1.0)
    with pytest.raises(RuntimeError, match=MIXED):
        call(x)
    assert x.tolist() == [1, 1]


def test_cpu_scalars_and_indices_are_allowed():
    x = npu(1.0, 2.0)
    assert (torch.tensor(3.0) * x).tolist() == [3, 6]
    assert x[torch.tensor([1, 0])].tolist() == [2, 1]
    x[torch.tensor([True, False])] = 7
    assert x.tolist() == [7, 2]


def test_numpy_is_refused():
    with pytest.raises(TypeError, match="npu"):
        npu(1).numpy()


def test_views_share_memory_and_overlap_is_noticed():
    x = torch.zeros(6, device="npu")
    x.unfold(0, 2, 2)[1].add_(1)
    torch.view_as_complex(x.view(3, 2)).conj().mul_(1j)
    assert x.tolist() == [0, 0, 1, -1, 0, 0]
    with pytest.raises(RuntimeError, match="single memory location"):
        x[1:].add_(x[:-1])


def test_older_views_follow_a_storage_that_grows():
    x = npu(1.0, 2.0).npu(1)
    view = x[:2]
    torch.arange(100.0, out=x.resize_(0))
    assert x.shape == (100,)
    assert view.data_ptr() == x.data_ptr()
    assert view.tolist() == [0, 1]
    assert x.untyped_storage().device == torch.device("npu:1")


def test_set():
    x, y = npu(1.0), npu(2.0, 3.0)
    assert x.set_(y).is_set_to(y)
    assert not x.is_set_to(y.cpu())
    assert x.set_(y.untyped_storage(), 1, (1,)).tolist() == [3]
    assert x.set_().untyped_storage().device == x.device == y.device
    assert x.resize_(3).fill_(1).tolist() == [1, 1, 1]


def test_a_freed_storage_is_an_error_until_it_is_restored():
    x = torch.ones(1000, device="npu:1")
    x.untyped_storage().resize_(0)
    for use in (x.sum, x.cpu, x.zero_):
        with pytest.raises(RuntimeError, match="resized to 0"):
            use()
    x.untyped_storage().resize_(4000)
    assert x.untyped_storage().device == torch.device("npu:1")
    assert x.fill_(2).sum().item() == 2000


def test_saving_and_copying():
    x = torch.arange(6.0).view(2, 3).npu(1).T
    torch.save(x, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()))
    for duplicate in (
        loaded,
        copy.deepcopy(x),
        pickle.loads(pickle.dumps(x)),
        torch._lazy_clone(x),
    ):
        assert_close(duplicate, x)
    assert_close(torch.load(io.BytesIO(file.getvalue()), map_location="cpu"), x.cpu())


def test_pinned_memory():
    x = torch.arange(4.0)
    pinned = x.pin_memory()
    assert pinned.is_pinned()
    assert pinned[2:].is_pinned()
    assert not x.is_pinned()
    returned = pinned.npu(non_blocking=True).to("cpu", non_blocking=True)
    torch.npu.synchronize()
    assert_close(returned, x)
    (batch,) = torch.utils.data.DataLoader(x, batch_size=4, pin_memory=True)
    assert batch.is_pinned()
    getattr(torch.accelerator, "empty_host_cache", torch.npu.empty_cache)()


def test_each_device_has_an_account():
    gc.collect()
    torch.npu.reset_peak_memory_stats(6)
    x = torch.ones(256, device="npu:6")
    y = x + x
    assert torch.npu.memory_allocated(6) == torch.npu.memory.memory_reserved("npu:6") == 2048
    assert torch.npu.mem_get_info(6) == (CAPACITY - 2048, CAPACITY)
    assert torch.npu.memory_allocated(7) == 0
    del x, y
    assert (torch.npu.memory_allocated(6), torch.npu.max_memory_allocated(6)) == (0, 2048)
    assert torch.npu.memory_stats(6)["allocation.all.peak"] == 2
    if hasattr(torch.accelerator, "max_memory_allocated"):
        assert torch.accelerator.max_memory_allocated(6) == 2048
    torch.npu.reset_peak_memory_stats(6)
    assert torch.npu.max_memory_reserved(6) == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.new_empty(CAPACITY),
        lambda x: x.resize_(CAPACITY),
        lambda x: x.untyped_storage().resize_(CAPACITY + 1),
        lambda x: torch.neg(x.new_ones(1).expand(CAPACITY), out=x.resize_(2)),
        lambda x: x[:1].expand(2**55) + 1,
    ],
)
@pytest.mark.filterwarnings("ignore:An output with one or more elements was resized")
def test_running_out_of_memory_leaves_tensors_intact(call):
    x = npu(1.0, 2.0).npu(7)
    with pytest.raises(torch.OutOfMemoryError, match="NPU out of memory"):
        call(x)
    assert x.tolist() == [1, 2]


def test_a_result_that_does_not_fit():
    gc.collect()
    with torch.npu.device(7):
        x = torch.ones(CAPACITY // 8 + 1, device="npu")
        with pytest.raises(torch.OutOfMemoryError, match="--memory"):
            x + x
        assert torch.npu.memory_allocated() == x.nbytes


def test_a_cpu_kernel_s_scratch_memory_is_free():
    """The CPU sums in float64 through a copy, which would not fit."""
    gc.collect()
    x = torch.ones(2**22, dtype=torch.bfloat16, device="npu:7")
    filler = x.new_empty(torch.npu.mem_get_info(7)[0] - 2**10, dtype=torch.uint8)
    assert x.sum(dtype=torch.float64).item() == 2**22
    del filler


@pytest.mark.parametrize("size", [2**20 + 5, 2**25 + 5])
def test_zeroing_part_of_a_tensor_that_is_partly_written(size):
    x = torch.empty(size, dtype=torch.uint8, device="npu")
    x[: 2**13] = x[-(2**13) :] = 1
    x[2:-1].zero_()
    assert x.nonzero().flatten().tolist() == [0, 1, size - 1]
    assert torch.empty(size, device="npu").fill_(-0.0).signbit().all()


@pytest.mark.parametrize(
    "call",
    [
        lambda: torch.ones(1, device="npu:8"),
        lambda: torch.ones(1).to("npu:100"),
        lambda: torch.tril_indices(2, 2, device="npu:8"),
        lambda: torch.UntypedStorage(4, device="npu:100"),
        lambda: torch.Generator("npu:100"),
        lambda: torch.Stream("npu:100"),
        lambda: torch.accelerator.set_device_index(100),
        lambda: torch.npu.set_device(8),
        lambda: torch.npu.memory_allocated(-3),
        lambda: torch.npu.get_rng_state(256),
    ],
)
def test_a_device_that_does_not_exist(call):
    with pytest.raises(RuntimeError, match="does not exist"):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.to_sparse(),
        lambda x: torch.quantize_per_tensor(x, 1.0, 0, torch.qint8),
        lambda x: torch.nested.as_nested_tensor([x, x[:1]]) * 2,
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_kinds_of_tensor_that_the_device_lacks(call):
    with pytest.raises(NotImplementedError):
        call(npu(1.0, 2.0))


def test_another_library_s_cpu_kernel():
    kept = torch.ones(2)
    library = torch.library.Library("elsewhere", "DEF")
    library.define("both(Tensor[] xs) -> (Tensor[], Tensor)")
    library.impl("both", lambda xs: ([xs[0] + xs[1]], kept), "CPU")
    library.define("none(Tensor x) -> Tensor")
    (total,), constant = torch.ops.elsewhere.both([npu(1.0), npu(2.0)])
    assert_close((total, constant), (npu(3.0), npu(1.0, 1.0)))
    assert kept.is_cpu
    with pytest.raises(NotImplementedError, match="no kernel for the virtual npu device"):
        torch.ops.elsewhere.none(total)


def test_threads_share_a_tensor_and_have_their_own_current_device():
    shared = torch.ones(64, 64, device="npu")

    def work(index):
        torch.npu.set_device(index)
        assert all((shared @ shared).is_npu and shared.is_npu for _ in range(200))
        return torch.npu.current_device()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [0, 1, 2, 3]
    assert torch.npu.current_device() == 0
