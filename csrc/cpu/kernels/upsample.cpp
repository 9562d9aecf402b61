// A target line is made in two steps: the source lines of its depth and height spans are added,
// in that order, and the result is reduced along the width. Layouts differ only in whether a
// line carries the channels, so they add in the same order.
#include "simd/formats.h"
#include "threads.h"
#include "tile.h"

namespace foothill {
namespace {

static_assert(Spans::kPadding >= kLanes);

// Source lines that are read side by side.
constexpr int kStreams = 4;

// Lines are cut into strips that draw on about this many source elements, to stay in cache.
constexpr int64_t kStripElements = 1024;

// What follows from the spans along the width.
struct Geometry {
  int64_t longest_span = 0;
  int64_t strip_width, strips;
  int64_t source_capacity;  // elements that a strip, and the vector that ends it, can draw on
  bool near = kCanPickNear;
  bool halves, doubles;  // a scale of exactly 2 along a line of one channel

  explicit Geometry(const UpsamplePlan& plan)
      : halves(plan.channels == 1), doubles(plan.channels == 1 && plan.copies_bits) {
    const Spans& spans = plan.width;
    constexpr int kRegisterLanes = I32::kPartLanes;
    int64_t step = 1;
    for (int64_t i = 0; i < spans.count(); ++i) {
      longest_span = std::max(longest_span, spans[i].size());
      step = std::max(step, spans[i].end - (i ? spans[i - 1].end : spans[i].begin));
      halves &= spans[i].begin == 2 * i && spans[i].size() == 2;
      doubles &= spans[i].begin == i / 2;
      near &= spans[i + kRegisterLanes - 1].begin - spans[i].begin < 2 * kRegisterLanes;
    }
    step = std::max(step, longest_span);
    strip_width = std::max<int64_t>(kStripElements / (step * plan.channels), 1);
    if (plan.channels == 1) strip_width = round_up(strip_width, kLanes);
    strip_width = std::min(strip_width, spans.count());
    strips = ceil_div(spans.count(), strip_width);
    const int64_t reach = plan.channels == 1 ? round_up(strip_width, kLanes) : strip_width;
    source_capacity = std::min(reach * step * plan.channels, plan.source.line.count());
  }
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

  // Calls visit with the count as a constant.
  template <class F>
  void unrolled(F visit) const {
    switch (count) {
      case 1: return visit(std::integral_constant<int, 1>{});
      case 2: return visit(std::integral_constant<int, 2>{});
      case 3: return visit(std::integral_constant<int, 3>{});
      default: return visit(std::integral_constant<int, kStreams>{});
    }
  }
};

template <int kCount, class Format>
LOOP void add_lines(const Lines<Format>& given, typename Format::Value::Lane* sums, int64_t count) {
  using Value = typename Format::Value;
  const Lines<Format> lines = given;  // a copy that stores cannot change stays in registers
  const auto sum_at = [&](int64_t i, auto lanes) {
    return lines.template sum_at<kCount>(i, lanes);
  };
  if (count < kLanes) return sum_at(0, count).store(sums);
  // The last vector overlaps the one before it, so it is summed before that one is stored.
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += kLanes) sum_at(i, AllLanes{}).store(sums + i);
  if (i + kLanes == count) return sum_at(i, AllLanes{}).store(sums + i);
  const Value before_last = sum_at(i, AllLanes{}), last = sum_at(count - kLanes, AllLanes{});
  before_last.store(sums + i);
  last.store(sums + count - kLanes);
}

// Both steps at once, for at least kLanes spans of two, so that memory is read without a pause.
template <int kCount, class Format>
LOOP void halve_lines(const Lines<Format>& given, char* target, int64_t count) {
  const Lines<Format> lines = given;
  for (int64_t next = 0; next < count; next += kLanes) {
    const int64_t i = std::min(next, count - kLanes);
    const auto low = lines.template sum_at<kCount>(2 * i);
    const auto high = lines.template sum_at<kCount>(2 * i + kLanes);
    store<Format>(target, i, with_quiet_nans(add_neighbours(low, high)));
  }
}

// Simple enough for the compiler to vectorise.
template <int64_t kSize>
LOOP void double_line(const char* __restrict source, char* __restrict target, int64_t count) {
  for (int64_t i = 0; i < count / 2; ++i) {
    std::memcpy(target + 2 * i * kSize, source + i * kSize, kSize);
    std::memcpy(target + (2 * i + 1) * kSize, source + i * kSize, kSize);
  }
  std::memcpy(target + (count - 1) * kSize, source + (count - 1) / 2 * kSize, kSize);
}

// One channel: each lane is another target element. sums[-1] is zero.
template <class Format, bool kNear>
LOOP void reduce_elements(const typename Format::Value::Lane* sums, const Spans& spans, Range strip,
                          int32_t longest_span, char* target) {
  using Value = typename Format::Value;
  const int32_t* begins = spans.begin.data() + strip.begin;
  const int32_t* ends = spans.end.data() + strip.begin;
  const int32_t origin = begins[0];
  const auto reduce_at = [&](int64_t i, auto lanes) {
    const I32 begin = I32::load(begins + i), length = I32::load(ends + i) - begin;
    Value sum = 0;
    for (int32_t term = 0; term < longest_span; ++term) {
      if constexpr (kNear) {
        const I32 picked = pick_near(sums + term, begins + i, origin).template as<int32_t>();
        sum = sum + (picked & (length > term)).as<typename Value::Lane>();
      } else {
        sum = sum + pick(sums, select(length > term, begin + (term - origin), -1));
      }
    }
    store<Format>(target, i, with_quiet_nans(sum), lanes);
  };
  if (strip.size() < kLanes) return reduce_at(0, strip.size());
  for (int64_t i = 0; i < strip.size(); i += kLanes) {
    reduce_at(std::min(i, strip.size() - kLanes), AllLanes{});
  }
}

// Several channels: each lane is a channel. A vector may run on into the next position, which is
// written afterwards.
template <class Format>
LOOP void reduce_channels(const typename Format::Value::Lane* sums, const Spans& spans, Range strip,
                          int64_t channels, char* target) {
  using Value = typename Format::Value;
  const int64_t origin = spans[strip.begin].begin, count = strip.size() * channels;
  for (int64_t position = 0; position < strip.size(); ++position) {
    const Range span = spans[strip.begin + position];
    const auto* terms = sums + (span.begin - origin) * channels;
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      Value sum = 0;
      for (int64_t term = 0; term < span.size(); ++term) {
        sum = sum + Value::load(terms + term * channels + channel);
      }
      const int64_t i = position * channels + channel;
      store<Format>(target, i, with_quiet_nans(sum), std::min<int64_t>(kLanes, count - i));
    }
  }
}

template <class Format>
class Worker {
  using Lane = typename Format::Value::Lane;

 public:
  Worker(const UpsamplePlan& plan, const Addresses& addresses, const Geometry& geometry)
      : plan_(plan),
        geometry_(geometry),
        source_(addresses[0]),
        target_(addresses[1]),
        dense_source_(plan.source.line.is_dense(plan.source.type)),
        dense_target_(plan.target.line.is_dense(plan.target.type)),
        sums_(geometry.source_capacity + geometry.longest_span + 3 * kLanes),
        gathered_(dense_source_ ? 0 : kStreams * geometry.source_capacity * Format::kSize),
        unscattered_(dense_target_ ? 0 : geometry.strip_width * plan.channels * Format::kSize) {
    sums()[-1] = 0;
  }

  // An item is one strip of one target line.
  void run(Range items) {
    const int64_t strips = geometry_.strips, plane_items = plan_.height.count() * strips;
    for (int64_t item = items.begin; item < items.end;) {
      const int64_t plane = item / plane_items, first = item % plane_items;
      const Range share{first, std::min(plane_items, first + items.end - item)};
      run_plane(plane / plan_.depth.count(), plane % plan_.depth.count(), share);
      item += share.size();
    }
  }

 private:
  Lane* sums() const { return sums_.data() + kLanes; }

  void run_plane(int64_t batch, int64_t d, Range items) {
    const Volume &source = plan_.source, &target = plan_.target;
    const char* volume = source_ + source.batch.offset(batch);
    char* plane = target_ + target.batch.offset(batch) + d * target.depth_stride;
    int64_t h = items.begin / geometry_.strips, strip_index = items.begin % geometry_.strips;
    for (int64_t item = items.begin; item < items.end; ++item) {
      const Range strip = Range{0, plan_.width.count()}.piece(strip_index * geometry_.strip_width,
                                                              geometry_.strip_width);
      const Range columns{strip.begin * plan_.channels, strip.end * plan_.channels};
      char* line = plane + h * target.height_stride;
      char* dense = dense_target_ ? line + columns.begin * Format::kSize : unscattered_.data();
      const bool repeats_line_above = dense_target_ && item - geometry_.strips >= items.begin &&
                                      plan_.height[h].begin == plan_.height[h - 1].begin &&
                                      plan_.height[h].end == plan_.height[h - 1].end;
      if (repeats_line_above) {
        std::memcpy(dense, dense - target.height_stride, columns.size() * Format::kSize);
      } else {
        make_strip(volume, plan_.depth[d], plan_.height[h], strip, dense);
      }
      if (!dense_target_) scatter(target.type, target.line, columns, line, dense);
      if (++strip_index == geometry_.strips) strip_index = 0, ++h;
    }
  }

  void make_strip(const char* volume, Range depths, Range heights, Range strip, char* target) {
    const Spans& spans = plan_.width;
    const Range columns{spans[strip.begin].begin * plan_.channels,
                        spans[strip.end - 1].end * plan_.channels};
    if (depths.size() == 0 || heights.size() == 0 || columns.size() == 0) {
      std::memset(target, 0, strip.size() * plan_.channels * Format::kSize);
      return;
    }
    const Lines<Format> lines = add_all_but_last_lines(volume, depths, heights, columns);
    if (geometry_.doubles) return double_line<Format::kSize>(lines.starts[0], target, strip.size());
    if (geometry_.halves && strip.size() >= kLanes) {
      return lines.unrolled([&](auto n) { halve_lines<n>(lines, target, strip.size()); });
    }
    add(lines, columns.size());
    if (plan_.channels > 1) {
      return reduce_channels<Format>(sums(), spans, strip, plan_.channels, target);
    }
    const auto longest_span = static_cast<int32_t>(geometry_.longest_span);
    if constexpr (kCanPickNear && sizeof(Lane) == 4) {
      if (geometry_.near) {
        return reduce_elements<Format, true>(sums(), spans, strip, longest_span, target);
      }
    }
    reduce_elements<Format, false>(sums(), spans, strip, longest_span, target);
  }

  void add(const Lines<Format>& lines, int64_t count) {
    lines.unrolled([&](auto n) { add_lines<n>(lines, sums(), count); });
  }

  // Returns the last group of lines, which is still to be added.
  Lines<Format> add_all_but_last_lines(const char* volume, Range depths, Range heights,
                                       Range columns) {
    const Volume& source = plan_.source;
    // Where the next item's lines lie, as a rule.
    const int64_t ahead = geometry_.strips > 1 ? columns.size() * Format::kSize
                                               : heights.size() * source.height_stride;
    // Lines that follow each other in memory are fetched as one, in the order of their addresses:
    // the hardware prefetcher loses its way when one page is read in several places.
    const bool adjacent = dense_source_ && source.height_stride == columns.size() * Format::kSize;
    Lines<Format> lines{{}, 0, nullptr, {}, (adjacent ? heights.size() : 1) * Format::kSize};
    for (int64_t d = depths.begin; d < depths.end; ++d) {
      for (int64_t h = heights.begin; h < heights.end; ++h) {
        if (lines.count == kStreams) {
          add(lines, columns.size());
          lines.count = 0;
          lines.so_far = sums();
        }
        const char* line = volume + d * source.depth_stride + h * source.height_stride;
        if (dense_source_) {
          const int64_t turn = adjacent ? h - heights.begin : 0;
          lines.leads[lines.count] = ahead + turn * (kLanes * Format::kSize - source.height_stride);
          lines.starts[lines.count++] = line + columns.begin * Format::kSize;
        } else {
          char* dense = gathered_.data() + lines.count * columns.size() * Format::kSize;
          gather(source.type, source.line, columns, line, dense);
          lines.starts[lines.count++] = dense;
        }
      }
    }
    return lines;
  }

  const UpsamplePlan& plan_;
  const Geometry& geometry_;
  const char* source_;
  char* target_;
  bool dense_source_, dense_target_;
  Buffer<Lane> sums_;
  Buffer<char> gathered_, unscattered_;
};

template <class Format>
void resample(const UpsamplePlan& plan, const Addresses& addresses) {
  const Geometry geometry(plan);
  const auto extent = [](const Spans& spans) {
    return static_cast<double>(std::max(spans.count(), spans[spans.count() - 1].end));
  };
  const int64_t batch = plan.target.batch.count();
  const int64_t items = batch * plan.depth.count() * plan.height.count() * geometry.strips;
  const double bytes = extent(plan.depth) * extent(plan.height) * extent(plan.width) * batch *
                       plan.channels * Format::kSize;
  Team<Worker<Format>> team(threads_for(items, bytes), plan, addresses, geometry);
  team.split({0, items}, [](Worker<Format>& worker, Range share) { worker.run(share); });
}

}  // namespace

template <>
void run_kernel<kIsa>(const UpsamplePlan& plan, const Addresses& addresses) {
  if (plan.target.batch.count() == 0 || plan.channels == 0) return;
  if (!plan.copies_bits) {
    return with_format<Float16, BFloat16, Float32, Float64>(
        plan.source.type, [&](auto format) { resample<decltype(format)>(plan, addresses); });
  }
  switch (size_of(plan.source.type)) {
    case 2: return resample<Bits16>(plan, addresses);
    case 4: return resample<Bits32>(plan, addresses);
    default: return resample<Bits64>(plan, addresses);
  }
}

}  // namespace foothill
