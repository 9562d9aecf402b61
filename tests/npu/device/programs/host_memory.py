"""What the device's memory costs the host. Device 0 must hold 1 TiB."""

import resource

import pytest
import torch
import torch_npu

GIB = 2**30


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def npu(*shape, dtype=torch.uint8):
    return {"size": shape, "dtype": dtype, "device": "npu"}


def write_one_token(key_cache, value_cache, key, slots):
    torch_npu._npu_reshape_and_cache(key, key, key_cache, value_cache, slots)
    torch_npu.npu_scatter_nd_update_(key_cache, slots[None] + 1, key[None].expand(1, 128, 8, 128))
    value_cache[slots.long() + 1, 0] = key


# First what imports and compiles, so that it is not counted below.
compiled = torch.compile(write_one_token, fullgraph=True, dynamic=True)
key, slots = torch.ones(**npu(1, 8, 128, dtype=torch.half)), torch.tensor([2]).int().npu()
compiled(*[torch.zeros(**npu(5, 128, 8, 128, dtype=torch.half)) for _ in range(2)], key, slots)
before = peak()

# Each is larger than the host.
for make in [
    lambda: torch.zeros(**npu(512 * GIB)),
    lambda: torch.full(fill_value=0, **npu(512 * GIB)),
    lambda: torch.empty(**npu(512 * GIB)).zero_(),
    lambda: torch.zeros(**npu(0)).resize_(512 * GIB).zero_(),
]:
    cache = make()
    cache[torch.tensor([5, 300 * GIB])] = 3
    assert cache[4:7].tolist() == cache[300 * GIB - 1 :][:3].tolist() == [0, 3, 0]
    assert cache.zero_()[5] == 0
    with pytest.raises(torch.OutOfMemoryError, match="the host"):
        cache.fill_(1)
    del cache
small_caches = [torch.zeros(**npu(GIB // 128)) for _ in range(128)]

caches = [torch.zeros(**npu(4096, 128, 8, 128, dtype=torch.half)) for _ in range(2)]
torch.npu.reset_peak_memory_stats()
compiled(*caches, key, slots)
assert torch.npu.max_memory_allocated() - torch.npu.memory_allocated() < 2**20
assert [cache[:4, :4, 0, 0].sum(1).tolist() for cache in caches] == [[1, 0, 0, 4], [1, 0, 0, 1]]

# Results of 1 GiB or more, on a device that has 64 MiB free.
x = torch.ones(2**14, device="npu")
filler = torch.empty(**npu(torch.npu.mem_get_info()[0] - 2**26))
for compute in [
    lambda: x[:, None] * x,
    lambda: x[:, None] @ x[None],
    lambda: torch.cat([x] * 2**14),
    lambda: x[None][x.long() - 1],
    lambda: x.expand(2**14, -1).sort(),
    lambda: torch_npu.npu_fast_gelu(x.expand(2**14, -1)),
]:
    with pytest.raises(torch.OutOfMemoryError, match="Tried to allocate"):
        compute()

assert peak() - before < GIB / 2, peak() - before


def resident():
    with open("/proc/self/statm") as figures:
        return int(figures.read().split()[1]) * resource.getpagesize()


# Freed memory is kept for reuse, but never more than has been in use at once.
del filler, caches, small_caches
torch.npu.empty_cache()
before, row = resident(), torch.ones(**npu(2**20))
for rows in range(32, 128, 4):
    row.expand(rows, -1) + 1
assert GIB / 16 < resident() - before < GIB / 7
torch.npu.empty_cache()
assert resident() - before < GIB / 64
