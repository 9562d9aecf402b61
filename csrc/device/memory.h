// Device memory is host memory that is labelled as npu and charged to a device's account.
// Allocators are never freed, since tensors can outlive static destructors.
#pragma once

#include <cstring>
#include <shared_mutex>

#include "recording.h"
#include "starting.h"

namespace foothill::npu {

// Set while an operator allocates what it will overwrite at once, as `clone` does.
inline thread_local bool is_about_to_overwrite = false;

inline c10::intrusive_ptr<c10::StorageImpl> reference_to(const c10::Storage& storage) {
  return c10::intrusive_ptr<c10::StorageImpl>::reclaim_copy(storage.unsafeGetStorageImpl());
}

inline c10::DataPtr allocate_on_current_device(size_t bytes, c10::Device label,
                                               bool will_be_written) {
  start();
  if (bytes == 0) return {nullptr, label};
  GraphMemory* const graph = inside_fused_call ? nullptr : current_stream().graph_memory.load();
  BlockPtr block = graph ? graph->allocate(bytes, /*may_reuse=*/is_about_to_overwrite)
                         : new_block(bytes, will_be_written);
  if (recording) recording->new_blocks.emplace_back(block, bytes);
  return pointer_to(std::move(block), label);
}

// Tensor.record_stream.
inline void record_stream(const c10::DataPtr& memory, c10::Stream id) {
  const Stream& stream = stream_of(id);
  Block* const block = block_of(memory);
  const std::lock_guard lock(*order_mutex);
  if (block) block->history.record_stream(stream);
}

// Emptying a device's cache waits for the device. It is defined in guard.h.
inline void empty_cache();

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
  void emptyCache(c10::MempoolId_t) override { empty_cache(); }
  void recordStream(const c10::DataPtr& memory, c10::Stream id) override {
    record_stream(memory, id);
  }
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
#else
using DeviceAllocatorBase = c10::Allocator;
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

// A storage of a fixed size. Without a block, it has no memory.
inline c10::Storage storage_over(BlockPtr block, size_t bytes, c10::Device device) {
  return {c10::Storage::use_byte_size_t(), bytes,
          block ? pointer_to(std::move(block), device) : c10::DataPtr(nullptr, device)};
}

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
  block->memory = pointer_owned_by(reference_to(host), host.mutable_data(), c10::kCPU);
  block->stamp.note_shared_with_other_processes();
  storage.set_data_ptr_noswap(pointer_to(std::move(block), storage.device()));
  storage.set_nbytes(host.nbytes());
}

}  // namespace foothill::npu
