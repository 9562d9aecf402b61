// The forward operator's two usual cases, which need no gather: a line of one channel that is
// doubled, and a line whose positions each hold many channels.
#pragma once

#include "kernels/upsample.h"
#include "streaming.h"
#include "threads.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

static_assert(sizeof(U32) == kCacheLine);

template <int kFirst, class Part, int... kLane>
INLINE Part repeat_lanes(Part part, std::integer_sequence<int, kLane...>) {
  return SHUFFLE(part, part, (kFirst + kLane / 2)...);
}

// `count` is the target's elements, of kSize bytes each.
template <int64_t kSize>
INLINE void double_line(const char* __restrict source, char* __restrict target, int64_t count,
                        bool streams) {
  using Word =
      std::conditional_t<kSize == 2, uint16_t, std::conditional_t<kSize == 4, uint32_t, uint64_t>>;
  using Line = Vec<Word, kCacheLine / kSize>;
  constexpr int64_t kReadAheadBytes = 1024, kWords = kCacheLine / kSize;
  constexpr auto kEachLane = std::make_integer_sequence<int, Line::kPartLanes>{};
  const RowWriter<Bits32> writer(target, streams);
  int64_t i = 0;
  for (; 2 * (i + kWords) <= count; i += kWords) {
    prefetch(source, i * kSize + kReadAheadBytes);
    const Line words = Line::load(source + i * kSize);
    const auto half = [&](int which) {
      return U32::from_parts([&](int part) {
        const int n = which * Line::kParts + part;
        return n % 2 ? repeat_lanes<Line::kPartLanes / 2>(words.parts[n / 2], kEachLane)
                     : repeat_lanes<0>(words.parts[n / 2], kEachLane);
      });
    };
    writer.write(2 * i * kSize / Bits32::kSize, {half(0), half(1)});
  }
  for (; i < count / 2; ++i) {
    std::memcpy(target + 2 * i * kSize, source + i * kSize, kSize);
    std::memcpy(target + (2 * i + 1) * kSize, source + i * kSize, kSize);
  }
  if (count % 2) std::memcpy(target + (count - 1) * kSize, source + i * kSize, kSize);
}

INLINE void copy_position(const char* source, char* target, int64_t bytes, bool streams) {
  if (bytes % kCacheLine) return void(std::memcpy(target, source, bytes));
  const RowWriter<Bits32> writer(target, streams);
  for (int64_t i = 0; i < bytes / Bits32::kSize; i += kLanes) {
    writer.write(i, {load<Bits32>(source, i)});
  }
}

// `source` and `target` point at the strip's first element.
template <int64_t kSize>
LOOP void copy_strip(const char* source, const Spans& spans, Range strip, int64_t channels,
                     char* target, bool streams) {
  if (channels == 1) return double_line<kSize>(source, target, strip.size(), streams);
  const int32_t* begins = spans.begin.data();
  const int64_t bytes = channels * kSize, origin = begins[strip.begin];
  for (int64_t i = strip.begin; i < strip.end; ++i, target += bytes) {
    copy_position(source + (begins[i] - origin) * bytes, target, bytes, streams);
  }
}

// Dense lines need no scratch memory, and so no strips.
template <int64_t kSize>
void copy_dense_lines(const UpsamplePlan& plan, const Addresses& addresses) {
  const Volume &source = plan.source, &target = plan.target;
  const int64_t depth = plan.depth.count(), height = plan.height.count();
  const int64_t lines = target.batch.count() * depth * height;
  const double bytes = static_cast<double>(lines) * target.line.count() * kSize;
  const auto copy = [&](Range piece, bool streams) {
    for (int64_t line = piece.begin; line < piece.end;) {
      const int64_t plane = line / height, batch = plane / depth, d = plane % depth;
      const char* from =
          addresses[0] + source.batch.offset(batch) + plan.depth[d].begin * source.depth_stride;
      char* to = addresses[1] + target.batch.offset(batch) + d * target.depth_stride;
      for (int64_t h = line % height; h < height && line < piece.end; ++h, ++line) {
        copy_strip<kSize>(from + plan.height[h].begin * source.height_stride, plan.width,
                          {0, plan.width.count()}, plan.channels, to + h * target.height_stride,
                          streams);
      }
    }
  };
  Team<Idle>(threads_for(lines, bytes)).split({0, lines}, [&](Idle&, Range share) {
    with_faster_stores(share, lines, bytes, target.line.count(), copy);
  });
}

}  // namespace FOOTHILL_ISA
}  // namespace foothill
