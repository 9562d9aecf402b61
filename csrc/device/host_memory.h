// The host memory behind a device. A device is larger than most hosts, and serving programs fill
// it with a cache that they hardly use, so a page costs the host nothing until it is written.
#pragma once

#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "block_cache.h"

namespace foothill::npu {

constexpr size_t kMiB = 1 << 20;
constexpr const char* kHostIsFull =
    "NPU out of memory, because the host that holds it has run out: ";

// PyTorch's own allocator. result_sizes.h puts another in front of it.
inline c10::Allocator* const host_allocator = c10::GetCPUAllocator();

// Runs `work`, and reports a failure of the host's allocator as the device's.
template <class Work>
auto with_host_memory(Work&& work) {
  try {
    return work();
  } catch (const c10::Error& error) {
    TORCH_CHECK_WITH(OutOfMemoryError, error.msg().find("DefaultCPUAllocator") == std::string::npos,
                     kHostIsFull, error.msg());
    throw;
  }
}

// Frees memory from either source. oneDNN asks for one such function, and keeps only the address.
inline void free_on_host(void* data) {
  if (!BlockCache::may_hold(data) || !block_cache->release(data))
    host_allocator->raw_deleter()(data);
}

inline c10::DataPtr allocate_on_host(size_t bytes) {
  if (void* data = BlockCache::serves(bytes) ? block_cache->allocate(bytes) : nullptr) {
    return {data, data, &free_on_host, c10::kCPU};
  }
  return with_host_memory([&] { return host_allocator->allocate(bytes); });
}

// As allocate_on_host, but the host need not have room for all of it.
inline c10::DataPtr reserve_on_host(size_t bytes) {
  if (bytes <= BlockCache::kLargest) return allocate_on_host(bytes);
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, kFlags, -1, 0);
  TORCH_CHECK_WITH(OutOfMemoryError, data != MAP_FAILED, kHostIsFull, "it cannot map ", bytes,
                   " bytes");
  c10::profiledCPUMemoryReporter().New(data, bytes);
  const auto unmap = [bytes](void* start) {
    c10::profiledCPUMemoryReporter().Delete(start);
    munmap(start, bytes);
  };
  return c10::InefficientStdFunctionContext::makeDataPtr(data, unmap, c10::kCPU);
}

// Linux would kill the process part of the way through such a write.
inline void check_host_can_hold(size_t written_bytes) {
  static const size_t total = [] {
    struct sysinfo host{};
    sysinfo(&host);
    return (host.totalram + host.totalswap) * host.mem_unit;
  }();
  TORCH_CHECK_WITH(OutOfMemoryError, written_bytes <= total, kHostIsFull, "this call would write ",
                   written_bytes, " bytes, and the host has ", total);
}

// Zeroes private anonymous memory by handing its pages back. Returns false, having done nothing,
// for a small buffer that is in use, since writing zeros to that is faster than new page faults.
inline bool zero_by_releasing(char* data, size_t bytes) {
  if (bytes < kMiB) return false;
  static const size_t page = sysconf(_SC_PAGESIZE);
  const size_t head = -reinterpret_cast<uintptr_t>(data) % page;
  const size_t whole = (bytes - head) / page * page;
  if (bytes < 256 * kMiB) {
    std::vector<unsigned char> pages(whole / page);
    if (mincore(data + head, whole, pages.data())) return false;
    if (std::ranges::all_of(pages, [](auto is_resident) { return is_resident & 1; })) return false;
  }
  if (madvise(data + head, whole, MADV_DONTNEED)) return false;
  std::memset(data, 0, head);
  std::memset(data + head + whole, 0, bytes - head - whole);
  return true;
}

}  // namespace foothill::npu
