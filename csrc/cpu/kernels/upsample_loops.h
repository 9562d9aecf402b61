// A target line is made in two steps: the source lines of its depth and height spans are added,
// in that order, and the result is reduced along the width. Layouts differ only in whether a
// line carries the channels, so they add in the same order.
#pragma once

#include "kernels/upsample.h"
#include "simd/formats.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

static_assert(Spans::kPadding >= kLanes);

// Source lines that are read side by side.
constexpr int kStreams = 4;

// Target lines that are made alike, from evenly spaced source lines. Short lines would otherwise
// be all overhead.
struct Run {
  int64_t length;
  int64_t source_step, target_step;  // in bytes
  int64_t sums_step;                 // in elements
};

// Source lines to add, in order, to the sums so far.
template <class Format>
struct Lines {
  using Value = typename Format::Value;

  const char* starts[kStreams];
  int count;
  const typename Value::Lane* so_far;  // null for zeros
  // Reading element i of a line fetches, for later, the byte at lead + i * pace from its start.
  int64_t leads[kStreams], pace;

  template <int kCount, class Lanes = AllLanes>
  INLINE Value sum_at(int64_t i, Lanes lanes = {}) const {
    Value sum = so_far ? Value::load(so_far + i) : Value(0);
#pragma GCC unroll 4
    for (int line = 0; line < kCount; ++line) {
      prefetch(starts[line], leads[line] + i * pace);
      sum = sum + load<Format>(starts[line], i, lanes);
    }
    return sum;
  }

  // Calls visit(lines, index) for each line of the run.
  template <int kCount, class F>
  INLINE void for_each(const Run& run, F visit) const {
    Lines lines = *this;  // a copy, which stores cannot change, stays in registers
    for (int64_t index = 0;;) {
      visit(lines, index);
      if (++index == run.length) return;
      for (int line = 0; line < kCount; ++line) lines.starts[line] += run.source_step;
    }
  }

  // Calls visit with the count as a constant.
  template <class F>
  void unrolled(F visit) const {
    if constexpr (std::is_integral_v<typename Value::Lane>) {
      return visit(std::integral_constant<int, 1>{});  // bits are never added
    } else
      switch (count) {
        case 1: return visit(std::integral_constant<int, 1>{});
        case 2: return visit(std::integral_constant<int, 2>{});
        case 3: return visit(std::integral_constant<int, 3>{});
        default: return visit(std::integral_constant<int, kStreams>{});
      }
  }
};

// Calls visit(index) on whole vectors that cover `count` elements. The last overlaps the one
// before.
template <class F>
INLINE void cover(int64_t count, F visit) {
  for (int64_t next = 0; next < count; next += kLanes) visit(std::min(next, count - kLanes));
}

template <int kCount, class Format>
LOOP void add_lines(const Lines<Format>& first, const Run run,
                    typename Format::Value::Lane* all_sums, int64_t count) {
  first.template for_each<kCount>(run, [&](const Lines<Format>& lines, int64_t index) {
    auto* sums = all_sums + index * run.sums_step;
    const auto sum_at = [&](int64_t i, auto lanes) {
      return lines.template sum_at<kCount>(i, lanes);
    };
    if (count < kLanes) return sum_at(0, count).store(sums);
    // The last vector overlaps the one before it, so it is summed before that one is stored.
    int64_t i = 0;
    for (; i + 2 * kLanes <= count; i += kLanes) sum_at(i, AllLanes{}).store(sums + i);
    if (i + kLanes == count) return sum_at(i, AllLanes{}).store(sums + i);
    const auto before_last = sum_at(i, AllLanes{}), last = sum_at(count - kLanes, AllLanes{});
    before_last.store(sums + i);
    last.store(sums + count - kLanes);
  });
}

// Both steps at once, so that memory is read without a pause: for at least kLanes spans of two.
template <int kCount, class Format>
LOOP void halve_lines(const Lines<Format>& first, const Run run, char* target, int64_t count) {
  first.template for_each<kCount>(run, [&](const Lines<Format>& lines, int64_t index) {
    cover(count, [&](int64_t i) {
      const auto low = lines.template sum_at<kCount>(2 * i);
      const auto high = lines.template sum_at<kCount>(2 * i + kLanes);
      store<Format>(target + index * run.target_step, i,
                    with_quiet_nans(add_neighbours(low, high)));
    });
  });
}

// Both steps at once, for at least kLanes channels.
template <int kCount, class Format>
LOOP void pool_channels(const Lines<Format>& first, const Run run, const Spans& spans, Range strip,
                        int64_t channels, char* target) {
  const int32_t *begins = spans.begin.data() + strip.begin, *ends = spans.end.data() + strip.begin;
  first.template for_each<kCount>(run, [&](const Lines<Format>& lines, int64_t index) {
    for (int64_t position = 0; position < strip.size(); ++position) {
      const int64_t from = (begins[position] - begins[0]) * channels;
      const int64_t to = (ends[position] - begins[0]) * channels;
      cover(channels, [&](int64_t channel) {
        typename Format::Value sum = 0;
        for (int64_t i = from; i < to; i += channels) {
          sum = sum + lines.template sum_at<kCount>(i + channel);
        }
        store<Format>(target + index * run.target_step, position * channels + channel,
                      with_quiet_nans(sum));
      });
    }
  });
}

// One channel: each lane is another target element. Each line of sums has a zero before it.
// No span is longer than `terms`, which may be a constant.
template <class Format, bool kNear, class Terms>
LOOP void reduce_elements(const typename Format::Value::Lane* sums, const Run run,
                          const Spans& spans, Range strip, Terms terms, char* target) {
  using Value = typename Format::Value;
  const int32_t *begins = spans.begin.data() + strip.begin, *ends = spans.end.data() + strip.begin;
  const int32_t origin = begins[0];
  const auto reduce_at = [&](int64_t i, auto lanes) {
    const I32 begin = I32::load(begins + i), length = I32::load(ends + i) - begin;
    Value sum = 0;
    for (int32_t term = 0; term < terms; ++term) {
      if constexpr (kNear) {
        const I32 picked = pick_near(sums + term, begins + i, origin).template as<int32_t>();
        sum = sum + (picked & (length > term)).as<typename Value::Lane>();
      } else {
        sum = sum + pick(sums, select(length > term, begin + (term - origin), -1));
      }
    }
    store<Format>(target, i, with_quiet_nans(sum), lanes);
  };
  for (int64_t index = 0; index < run.length; ++index) {
    if (index > 0) sums += run.sums_step, target += run.target_step;
    if (strip.size() < kLanes) {
      reduce_at(0, strip.size());
    } else {
      cover(strip.size(), [&](int64_t i) { reduce_at(i, AllLanes{}); });
    }
  }
}

// Up to kWidth channels: each lane is a channel. A vector runs on into the next position, which is
// written afterwards.
template <class Format, int kWidth>
LOOP void reduce_channels(const typename Format::Value::Lane* all_sums, const Run run,
                          const Spans& spans, Range strip, int64_t channels,
                          typename Format::Value::Lane* scratch, char* target) {
  using Value = typename Format::Value;
  using Position = Vec<typename Value::Lane, kWidth>;
  const int32_t *begins = spans.begin.data() + strip.begin, *ends = spans.end.data() + strip.begin;
  const int64_t origin = begins[0];
  for (int64_t index = 0; index < run.length; ++index) {
    const auto* sums = all_sums + index * run.sums_step;
    for (int64_t position = 0; position < strip.size(); ++position) {
      Position sum = 0;
      for (int64_t i = begins[position]; i < ends[position]; ++i) {
        sum = sum + Position::load(sums + (i - origin) * channels);
      }
      sum.store(scratch + position * channels);
    }
    for_each_vector({0, strip.size() * channels}, [&](int64_t i, auto lanes) {
      store<Format>(target + index * run.target_step, i, with_quiet_nans(Value::load(scratch + i)),
                    lanes);
    });
  }
}

}  // namespace FOOTHILL_ISA
}  // namespace foothill
