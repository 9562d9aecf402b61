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

  explicit Geometry(const UpsamplePlan& plan) {
    const Spans& spans = plan.width;
    constexpr int kRegisterLanes = I32::kPartLanes;
    int64_t step = 1;
    for (int64_t i = 0; i < spans.count(); ++i) {
      longest_span = std::max(longest_span, spans[i].size());
      step = std::max(step, spans[i].end - (i ? spans[i - 1].end : spans[i].begin));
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

// Adds kCount lines to `sums`, or to zero if `fresh`, and fetches what lies `ahead` of each.
template <class Format, int kCount>
LOOP void add_lines(const char* const* sources, int64_t ahead, bool fresh,
                    typename Format::Value::Lane* sums, int64_t count) {
  using Value = typename Format::Value;
  const char* lines[kCount];
  std::copy_n(sources, kCount, lines);
  const auto sum_at = [&](int64_t i, auto lanes) {
    Value sum = fresh ? Value(0) : Value::load(sums + i);
#pragma GCC unroll 4
    for (const char* line : lines) {
      prefetch(line, i * Format::kSize + ahead);
      sum = sum + load<Format>(line, i, lanes);
    }
    return sum;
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
    add_source_lines(volume, depths, heights, columns);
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

  void add_source_lines(const char* volume, Range depths, Range heights, Range columns) {
    static constexpr decltype(&add_lines<Format, 1>) kAddLines[kStreams] = {
        add_lines<Format, 1>, add_lines<Format, 2>, add_lines<Format, 3>, add_lines<Format, 4>};
    const Volume& source = plan_.source;
    // Where the next item's lines lie, as a rule.
    const int64_t ahead = geometry_.strips > 1 ? columns.size() * Format::kSize
                                               : heights.size() * source.height_stride;
    const char* lines[kStreams];
    int waiting = 0;
    bool fresh = true;
    const auto flush = [&] {
      kAddLines[waiting - 1](lines, dense_source_ ? ahead : 0, fresh, sums(), columns.size());
      waiting = 0;
      fresh = false;
    };
    for (int64_t d = depths.begin; d < depths.end; ++d) {
      for (int64_t h = heights.begin; h < heights.end; ++h) {
        const char* line = volume + d * source.depth_stride + h * source.height_stride;
        if (dense_source_) {
          lines[waiting] = line + columns.begin * Format::kSize;
        } else {
          char* dense = gathered_.data() + waiting * columns.size() * Format::kSize;
          gather(source.type, source.line, columns, line, dense);
          lines[waiting] = dense;
        }
        if (++waiting == kStreams) flush();
      }
    }
    if (waiting) flush();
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
