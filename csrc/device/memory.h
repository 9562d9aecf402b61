// Device memory is host memory that is labelled as npu and charged to a device's account.
// Allocators are never freed, since tensors can outlive static destructors.
#pragma once

#include <c10/core/Storage.h>
#if FOOTHILL_TORCH >= 209
#include <ATen/core/CachingHostAllocator.h>
#endif

#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <shared_mutex>

#include "accounts.h"
#include "host_memory.h"

namespace foothill::npu {

// One allocation. An npu storage shares it with its CPU twins, so resizing the storage cannot free
// memory that a kernel or a collective is still using.
struct Block final : c10::intrusive_ptr_target {
  explicit Block(size_t bytes) {
    if (!inside_fused_call) charge.emplace(bytes);
  }

  std::optional<Charge> charge;
  c10::DataPtr memory;
  // False for memory that came from elsewhere, which may be a file or another process's too.
  bool is_anonymous = false;
};

template <class T>
void drop_reference(void* owner) {
  c10::intrusive_ptr<T>::reclaim(static_cast<T*>(owner));
}

// Null for memory that came from elsewhere, through DLPack for example.
inline Block* block_of(const c10::Storage& storage) {
  return storage.data_ptr().cast_context<Block>(&drop_reference<Block>);
}

inline c10::intrusive_ptr<c10::StorageImpl> reference_to(const c10::Storage& storage) {
  return c10::intrusive_ptr<c10::StorageImpl>::reclaim_copy(storage.unsafeGetStorageImpl());
}

// A pointer to `data` that keeps `owner` alive.
template <class T>
c10::DataPtr pointer_owned_by(c10::intrusive_ptr<T> owner, void* data, c10::Device device) {
  return {data, owner.release(), &drop_reference<T>, device};
}

inline c10::DataPtr allocate_on_current_device(size_t bytes, c10::Device label,
                                               bool will_be_written) {
  if (bytes == 0) return {nullptr, label};
  auto block = c10::make_intrusive<Block>(bytes);
  block->memory = will_be_written ? allocate_on_host(bytes) : reserve_on_host(bytes);
  block->is_anonymous = true;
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
    const c10::Device device(kNpu, checked_index(current_device));
    return allocate_on_current_device(bytes, device, /*will_be_written=*/inside_fused_call);
  }
};
inline auto* const device_allocator = new DeviceAllocator;

// Grows a twin's storage. The device is charged before anything is written.
template <bool will_be_written>
struct TwinAllocator final : HostBacked<c10::Allocator> {
  c10::DataPtr allocate(size_t bytes) override {
    return allocate_on_current_device(bytes, c10::kCPU, will_be_written);
  }
};
inline c10::Allocator* const allocator_for_out = new TwinAllocator<true>;
inline c10::Allocator* const allocator_for_resize = new TwinAllocator<false>;

// Pinned memory is ordinary memory whose address is on record.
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

// Each kernel holds this, shared. A queue's thread moves a storage while the program goes on, and
// a write between the copy and the switch would be lost.
inline auto* memory_stays_put = new std::shared_mutex;

// Copies an npu storage's bytes to a CPU storage, and makes it use that memory from now on.
inline void move_into(const c10::Storage& storage, const c10::Storage& host) {
  const OnDevice scope(storage.device());
  const std::unique_lock lock(*memory_stays_put);
  if (storage.data()) {
    std::memcpy(host.mutable_data(), storage.data(), std::min(storage.nbytes(), host.nbytes()));
  }
  if (Block* old = block_of(storage)) old->charge.reset();
  auto block = c10::make_intrusive<Block>(host.nbytes());
  void* data = host.mutable_data();
  block->memory = pointer_owned_by(reference_to(host), data, c10::kCPU);
  storage.set_data_ptr_noswap(pointer_owned_by(std::move(block), data, storage.device()));
  storage.set_nbytes(host.nbytes());
}

}  // namespace foothill::npu
