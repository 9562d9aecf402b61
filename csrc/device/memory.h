// Device memory is host memory that is labelled as npu and charged to a device's account.
// Allocators are never freed, since tensors can outlive static destructors.
#pragma once

#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/Storage.h>
#if FOOTHILL_TORCH >= 209
#include <ATen/core/CachingHostAllocator.h>
#endif

#include <cstring>
#include <map>
#include <mutex>
#include <optional>

#include "guard.h"

namespace foothill::npu {

// A quantity with its history, as in torch.npu.memory_stats.
struct Tally {
  std::atomic<int64_t> current{0}, peak{0}, freed{0};

  void raise_peak(int64_t value) {
    for (int64_t seen = peak; seen < value && !peak.compare_exchange_weak(seen, value);) {
    }
  }
  void release(int64_t amount) {
    current -= amount;
    freed += amount;
  }
};

struct Account {
  Tally bytes, blocks;
  std::atomic<int64_t> refusals{0};

  void reset_peaks() {
    for (Tally* tally : {&bytes, &blocks}) tally->peak = tally->current.load();
  }
  void reset_totals() { bytes.freed = blocks.freed = refusals = 0; }
};

inline int64_t capacity = 0;  // of each device, in bytes
inline std::array<Account, kMaxDevices> accounts;

// Holds some of the current device's capacity for as long as it lives.
class Charge {
 public:
  explicit Charge(size_t bytes) : account_(accounts[checked_index(current_device)]), bytes_(bytes) {
    int64_t used = account_.bytes.current;
    do {
      if (bytes > static_cast<size_t>(capacity - used)) refuse(bytes, used);
    } while (!account_.bytes.current.compare_exchange_weak(used, used + bytes_));
    account_.bytes.raise_peak(used + bytes_);
    account_.blocks.raise_peak(++account_.blocks.current);
  }
  Charge(const Charge&) = delete;
  ~Charge() {
    account_.bytes.release(bytes_);
    account_.blocks.release(1);
  }

 private:
  void refuse(size_t bytes, int64_t used) {
    using namespace c10::CachingDeviceAllocator;  // for format_size, in any version
    ++account_.refusals;
    TORCH_CHECK_WITH(OutOfMemoryError, false, "NPU out of memory. Tried to allocate ",
                     format_size(bytes), " (NPU ", +current_device, "; ", format_size(capacity),
                     " total capacity; ", format_size(used),
                     " already allocated). `foothill npu --memory` sets the capacity.");
  }

  Account& account_;
  int64_t bytes_;
};

// Runs `work`, and reports a failure of the host's allocator as the device's.
template <class Work>
auto with_host_memory(Work&& work) {
  try {
    return work();
  } catch (const c10::Error& error) {
    TORCH_CHECK_WITH(
        OutOfMemoryError, error.msg().find("DefaultCPUAllocator") == std::string::npos,
        "NPU out of memory, because the host that holds it has run out: ", error.msg());
    throw;
  }
}

// One allocation. An npu storage shares it with its CPU twins, so resizing the storage cannot free
// memory that a kernel or a collective is still using.
struct Block final : c10::intrusive_ptr_target {
  explicit Block(size_t bytes) {
    // Scratch memory is free, unless it is so large that the host would be at risk.
    if (!inside_fused_call || bytes > static_cast<size_t>(capacity)) charge.emplace(bytes);
  }

  std::optional<Charge> charge;
  c10::DataPtr memory;
};

template <class T>
void drop_reference(void* owner) {
  c10::intrusive_ptr<T>::reclaim(static_cast<T*>(owner));
}

// Null for memory that came from elsewhere, through DLPack for example.
inline Block* block_of(const c10::Storage& storage) {
  return storage.data_ptr().cast_context<Block>(&drop_reference<Block>);
}

// A pointer to `data` that keeps `owner` alive.
template <class T>
c10::DataPtr pointer_owned_by(c10::intrusive_ptr<T> owner, void* data, c10::Device device) {
  return {data, owner.release(), &drop_reference<T>, device};
}

inline c10::DataPtr allocate_on_current_device(size_t bytes, c10::Device label) {
  if (bytes == 0) return {nullptr, label};
  auto block = c10::make_intrusive<Block>(bytes);
  block->memory = with_host_memory([&] { return c10::GetCPUAllocator()->allocate(bytes); });
  void* data = block->memory.get();
  return pointer_owned_by(std::move(block), data, label);
}

template <class Base>
struct HostBacked : Base {
  void copy_data(void* to, const void* from, size_t bytes) const override {
    this->default_copy_data(to, from, bytes);
  }
};

#if FOOTHILL_TORCH >= 209
// Serves the memory functions of torch.accelerator.
struct DeviceAllocatorBase : c10::DeviceAllocator {
  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t) override {}
  void recordStream(const c10::DataPtr&, c10::Stream) override {}
  void resetPeakStats(c10::DeviceIndex index) override { account(index).reset_peaks(); }
  void resetAccumulatedStats(c10::DeviceIndex index) override { account(index).reset_totals(); }

  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex index) override {
    const auto stat = [](const Tally& tally) {
      return c10::CachingAllocator::Stat{tally.current, tally.peak, tally.current + tally.freed,
                                         tally.freed};
    };
    c10::CachingDeviceAllocator::DeviceStats all;
    all.allocation[0] = all.segment[0] = all.active[0] = stat(account(index).blocks);
    all.allocated_bytes[0] = all.reserved_bytes[0] = all.active_bytes[0] = all.requested_bytes[0] =
        stat(account(index).bytes);
    all.num_ooms = account(index).refusals;
    return all;
  }

  // An override from PyTorch 2.10 on.
  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex index) {
    return {capacity - account(index).bytes.current, capacity};
  }

  static Account& account(c10::DeviceIndex index) { return accounts[checked_index(index)]; }
};

// torch.accelerator.empty_host_cache needs these. Nothing is cached, so they have no work to do.
struct PinnedAllocatorBase : at::HostAllocator {
  bool record_event(void*, void*, c10::Stream) override { return true; }
  void empty_cache() override {}
  at::HostStats get_stats() override { return {}; }
  void reset_accumulated_stats() override {}
  void reset_peak_stats() override {}
};
#else
using DeviceAllocatorBase = c10::Allocator;
using PinnedAllocatorBase = c10::Allocator;
#endif

struct DeviceAllocator final : HostBacked<DeviceAllocatorBase> {
  c10::DataPtr allocate(size_t bytes) override {
    return allocate_on_current_device(bytes, {kNpu, checked_index(current_device)});
  }
};
inline auto* const device_allocator = new DeviceAllocator;

// Grows a twin's storage, as `out=` does. The device is charged before anything is written.
struct TwinAllocator final : HostBacked<c10::Allocator> {
  c10::DataPtr allocate(size_t bytes) override {
    return allocate_on_current_device(bytes, c10::kCPU);
  }
};
inline auto* const twin_allocator = new TwinAllocator;

// Pinned memory is ordinary memory whose address is on record.
class PinnedAllocator final : public HostBacked<PinnedAllocatorBase> {
 public:
  static PinnedAllocator* instance() {
    static auto* const allocator = new PinnedAllocator;
    return allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    c10::DataPtr memory = c10::GetCPUAllocator()->allocate(bytes);
    void* data = memory.get();
    if (!data) return memory;
    const std::lock_guard lock(mutex_);
    live_.emplace(address(data), Range{bytes, std::move(memory)});
    return {data, data, &release, c10::kCPU};
  }

  bool holds(const void* data) {
    const std::lock_guard lock(mutex_);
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
    const std::lock_guard lock(instance()->mutex_);
    instance()->live_.erase(address(data));
  }

  std::mutex mutex_;
  std::map<uintptr_t, Range> live_;
};

inline void resize_storage(const c10::Storage& storage, size_t bytes) {
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  TORCH_CHECK(static_cast<int64_t>(bytes) >= 0, "a storage's size must not be negative");
  if (bytes == storage.nbytes()) return;
  const OnDevice scope(storage.device());
  c10::DataPtr memory = device_allocator->allocate(bytes);
  if (memory && storage.data()) {
    std::memcpy(memory.get(), storage.data(), std::min(bytes, storage.nbytes()));
  }
  storage.set_data_ptr_noswap(std::move(memory));
  storage.set_nbytes(bytes);
}

}  // namespace foothill::npu
