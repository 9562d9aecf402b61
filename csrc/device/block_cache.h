// Keeps freed host memory for the device's next results. malloc gives large blocks back to Linux,
// and faulting their pages in again at each step of a model can take longer than computing them.
#pragma once

#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>

#include <bit>
#include <list>
#include <map>
#include <mutex>
#include <unordered_map>

namespace foothill::npu {

class BlockCache {
 public:
  static constexpr size_t kSmallest = 128 << 10, kLargest = 1 << 30;

  // malloc is good at smaller blocks. Larger ones are mostly caches, of which little is ever used.
  static bool serves(size_t bytes) { return bytes >= kSmallest && bytes <= kLargest; }

  // A quick test, which spares most other memory the mutex.
  static bool may_hold(void* data) { return reinterpret_cast<uintptr_t>(data) % 4096 == 0; }

  // Returns null if the host has no room.
  void* allocate(size_t bytes) {
    const size_t size = size_class(bytes);
    std::unique_lock lock(mutex);
    void* data = take_idle(size);
    if (!data && !(data = map(size))) {
      trim_to(0);
      if (!(data = map(size))) return nullptr;
    }
    in_use_.emplace(data, size);
    peak_ = std::max(peak_, used_bytes_ += size);
    lock.unlock();
    c10::profiledCPUMemoryReporter().New(data, bytes);
    return data;
  }

  // Returns false for memory that is not the cache's.
  bool release(void* data) {
    const std::lock_guard lock(mutex);
    const auto entry = in_use_.extract(data);
    if (!entry) return false;
    c10::profiledCPUMemoryReporter().Delete(data);
    const size_t size = entry.mapped();
    used_bytes_ -= size;
    idle_bytes_ += size;
    by_size_[size].push_back(idle_.insert(idle_.end(), {data, size}));
    trim_to(peak_);
    return true;
  }

  void empty() {
    const std::lock_guard lock(mutex);
    trim_to(0);
    peak_ = used_bytes_;
  }

  std::mutex mutex;  // a fork holds it

 private:
  static constexpr size_t kHugePage = 2 << 20;

  struct Idle {
    void* data;
    size_t size;
  };

  // Eight sizes from each power of two to the next, so that shapes that vary a little share blocks.
  static size_t size_class(size_t bytes) {
    constexpr size_t kLargestPage = 64 << 10;
    const size_t step = std::max(std::bit_floor(bytes) / 8, kLargestPage);
    return (bytes + step - 1) / step * step;
  }

  static void* map(size_t size) {
    constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    const size_t slack = size >= kHugePage ? kHugePage : 0;
    void* const mapped = mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, kFlags, -1, 0);
    if (mapped == MAP_FAILED) return nullptr;
    if (!slack) return mapped;
    // A huge page must be aligned.
    const size_t before = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
    char* const data = static_cast<char*>(mapped) + before;
    if (before) munmap(mapped, before);
    munmap(data + size, slack - before);
    madvise(data, size, MADV_HUGEPAGE);
    return data;
  }

  // The last one that was freed is the likeliest to be in the processor's cache.
  void* take_idle(size_t size) {
    auto& candidates = by_size_[size];
    if (candidates.empty()) return nullptr;
    void* const data = candidates.back()->data;
    idle_.erase(candidates.back());
    candidates.pop_back();
    idle_bytes_ -= size;
    return data;
  }

  void trim_to(size_t most_idle_bytes) {
    while (idle_bytes_ > most_idle_bytes) {
      const auto [data, size] = idle_.front();
      munmap(data, size);
      by_size_[size].pop_front();
      idle_.pop_front();
      idle_bytes_ -= size;
    }
  }

  std::unordered_map<void*, size_t> in_use_;
  // Both are in the order of freeing.
  std::list<Idle> idle_;
  std::map<size_t, std::list<std::list<Idle>::iterator>> by_size_;
  size_t used_bytes_ = 0, idle_bytes_ = 0, peak_ = 0;
};
inline auto* const block_cache = new BlockCache;

}  // namespace foothill::npu
