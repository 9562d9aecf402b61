// What the benchmark measures the kernels against: memory traffic with no arithmetic.
#include "kernels/traffic.h"

#include "simd/primitives.h"
#include "threads.h"

namespace foothill {
namespace {

static_assert(sizeof(U32) == kCacheLine);

// The longest stream advances by this many cache lines a step, and the others in proportion.
constexpr int64_t kLinesPerStep = 8;
constexpr int64_t kPrefetchBytes = 1024;

// The whole cache lines of a buffer.
struct Stream {
  char* start;
  int64_t lines;
  int64_t pace;  // lines a step, with 16 bits of fraction

  Stream(char* address, int64_t bytes, int64_t steps) {
    const auto skipped = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(address) % kCacheLine);
    start = address + skipped;
    lines = std::max<int64_t>(bytes - skipped, 0) / kCacheLine;
    pace = ceil_div(lines << 16, steps);
  }

  char* at(int64_t step) const { return start + std::min(step * pace >> 16, lines) * kCacheLine; }
};

LOOP void move(const std::vector<Stream>& reads, const std::vector<Stream>& writes, Range steps,
               bool bypass_cache) {
  U32 seen = 0;
  for (int64_t step = steps.begin; step < steps.end; ++step) {
    for (const Stream& stream : reads) {
      for (char *line = stream.at(step), *end = stream.at(step + 1); line < end;
           line += kCacheLine) {
        prefetch(line, kPrefetchBytes);
        seen = seen | U32::load(line);
      }
    }
    for (const Stream& stream : writes) {
      for (char *line = stream.at(step), *end = stream.at(step + 1); line < end;
           line += kCacheLine) {
        bypass_cache ? store_past_cache(line, seen) : seen.store(line);
      }
    }
  }
  [[maybe_unused]] volatile uint32_t keeps_the_reads = sum_lanes(seen);
  __sync_synchronize();
}

}  // namespace

template <>
void run_kernel<kIsa>(const TrafficPlan& plan, const Addresses& addresses) {
  int64_t longest = 1, bytes = 0;
  for (const auto* sizes : {&plan.read_bytes, &plan.written_bytes}) {
    for (const int64_t size : *sizes) longest = std::max(longest, size), bytes += size;
  }
  const int64_t steps = ceil_div(longest, kLinesPerStep * kCacheLine);
  std::vector<Stream> reads, writes;
  auto address = addresses.begin();
  for (const int64_t size : plan.read_bytes) reads.emplace_back(*address++, size, steps);
  for (const int64_t size : plan.written_bytes) writes.emplace_back(*address++, size, steps);
  Team<Idle>(threads_for(steps, bytes)).split({0, steps}, [&](Idle&, Range share) {
    move(reads, writes, share, plan.bypass_cache);
  });
}

template <>
void run_kernel<kIsa>(const MemcpyPlan& plan, const Addresses& addresses) {
  Team<Idle>(threads_for(plan.bytes, 2.0 * plan.bytes))
      .split({0, plan.bytes}, [&](Idle&, Range share) {
        std::memcpy(addresses[1] + share.begin, addresses[0] + share.begin, share.size());
      });
}

}  // namespace foothill
