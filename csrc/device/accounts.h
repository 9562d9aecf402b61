// How much of each device's memory is in use, and the error when a device is full.
#pragma once

#include <c10/core/CachingDeviceAllocator.h>

#include <array>

#include "devices.h"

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

inline Account& current_account() { return accounts[checked_index(current_device)]; }
inline size_t free_bytes() { return capacity - current_account().bytes.current; }

[[noreturn]] inline void refuse_allocation(size_t bytes) {
  using namespace c10::CachingDeviceAllocator;  // for format_size, in any version
  ++current_account().refusals;
  C10_THROW_ERROR(OutOfMemoryError,
                  c10::str("NPU out of memory. Tried to allocate ", format_size(bytes), " (NPU ",
                           +current_device, "; ", format_size(capacity), " total capacity; ",
                           format_size(current_account().bytes.current),
                           " already allocated). `foothill npu --memory` sets the capacity."));
}

// Holds some of the current device's capacity for as long as it lives.
class Charge {
 public:
  explicit Charge(size_t bytes) : account_(current_account()), bytes_(bytes) {
    int64_t used = account_.bytes.current;
    do {
      if (bytes > static_cast<size_t>(capacity - used)) refuse_allocation(bytes);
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
  Account& account_;
  int64_t bytes_;
};

}  // namespace foothill::npu
