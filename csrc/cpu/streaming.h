// An ordinary store first reads the cache line that it overwrites, and a streaming store does not.
// Which is faster for a large output depends on the processor, and on whether the pages are new.
#pragma once

#include <chrono>

#include "simd/formats.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

// Writes whole vectors to a dense row, from left to right.
template <class Format>
class RowWriter {
 public:
  INLINE RowWriter(char* row, bool streams)
      : row_(row), streams_(streams && reinterpret_cast<uintptr_t>(row) % sizeof(Bytes) == 0) {}

  char* row() const { return row_; }

  template <int kCount>
  INLINE void write(int64_t index, const typename Format::Value (&values)[kCount]) const {
    constexpr int64_t kBytes = kCount * kLanes * Format::kSize;
    char* address = row_ + index * Format::kSize;
    if (streams_) {
      char packed[kBytes];
      store_vectors<Format>(packed, values);
#pragma GCC unroll 16
      for (int64_t byte = 0; byte < kBytes; byte += sizeof(Bytes)) {
        stream_bytes(address + byte, Bytes::load(packed + byte));
      }
    } else {
#pragma GCC unroll 4
      for (int64_t byte = 0; byte < kBytes; byte += kCacheLine) prefetch(address, byte + kAhead);
      store_vectors<Format>(address, values);
    }
  }

 private:
  static constexpr int64_t kAhead = 1024;

  char* row_;
  bool streams_;
};

// Calls work(range, streams) on consecutive pieces of a thread's share of `items` items, which
// write `bytes` in all. If that is more than a cache holds, the first few pieces try each kind of
// store in turn, and the rest get the faster. Each row that is written has `width` elements.
template <class F>
void with_faster_stores(Range share, int64_t items, double bytes, int64_t width, F work) {
  constexpr double kCacheBytes = 32 << 20, kTrialBytes = 512 << 10;
  constexpr int kTrials = 4;
  const auto trial_items = static_cast<int64_t>(kTrialBytes / std::max(bytes, 1.0) * items) + 1;
  // A row's tail takes ordinary stores, and a cache line that gets both kinds is slow.
  const bool has_few_tails = width % 64 == 0 || width >= 1024;
  if (!kHasStreamingStores || !has_few_tails || bytes < kCacheBytes ||
      share.size() < 2 * kTrials * trial_items) {
    return work(share, false);
  }
  using Clock = std::chrono::steady_clock;
  Clock::duration shortest[2] = {Clock::duration::max(), Clock::duration::max()};
  for (int trial = 0; trial < kTrials; ++trial, share.begin += trial_items) {
    const bool streams = trial % 2;
    const Clock::time_point start = Clock::now();
    work(share.piece(share.begin, trial_items), streams);
    shortest[streams] = std::min(shortest[streams], Clock::now() - start);
  }
  work(share, shortest[true] < shortest[false]);
  __sync_synchronize();  // other threads see streaming stores only after a fence
}

}  // namespace FOOTHILL_ISA
}  // namespace foothill
