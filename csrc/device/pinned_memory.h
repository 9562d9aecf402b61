// Pinned memory is ordinary memory whose address is on record.
#pragma once

#if FOOTHILL_TORCH >= 209
#include <ATen/core/CachingHostAllocator.h>
#endif

#include "pinned_copies.h"

namespace foothill::npu {

#if FOOTHILL_TORCH >= 209
// torch.accelerator.empty_host_cache needs these. Nothing is cached, so they have no work to do.
struct PinnedAllocatorBase : at::HostAllocator {
  bool record_event(void*, void*, c10::Stream) override { return true; }
  void empty_cache() override {}
  at::HostStats get_stats() override { return {}; }
  void reset_accumulated_stats() override {}
  void reset_peak_stats() override {}
};
#else
using PinnedAllocatorBase = c10::Allocator;
#endif

class PinnedAllocator final : public HostBacked<PinnedAllocatorBase> {
 public:
  static PinnedAllocator* instance() {
    static auto* const allocator = new PinnedAllocator;
    return allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    c10::DataPtr memory = host_allocator->allocate(bytes);
    void* data = memory.get();
    if (!data) return memory;
    const std::lock_guard lock(*order_mutex);
    live_.emplace(address(data), Range{bytes, std::move(memory)});
    return {data, data, &release, c10::kCPU};
  }

  bool holds(const void* data) {
    const std::lock_guard lock(*order_mutex);
    auto after = live_.upper_bound(address(data));
    if (after == live_.begin()) return false;
    const auto& [start, range] = *--after;
    return address(data) - start < range.bytes;
  }

 private:
  struct Range {
    size_t bytes;
    c10::DataPtr memory;
  };

  static uintptr_t address(const void* data) { return reinterpret_cast<uintptr_t>(data); }
  static void release(void* data) {
    std::unique_lock lock(*order_mutex);
    const auto entry = instance()->live_.extract(address(data));
    lock.unlock();
    pinned_copies->forget({static_cast<const char*>(data), entry.mapped().bytes});
  }

  std::map<uintptr_t, Range> live_;
};

inline bool is_pinned(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.has_storage() && tensor.numel() &&
         PinnedAllocator::instance()->holds(tensor.storage().data());
}

}  // namespace foothill::npu
