// Cuts a volume into strips of lines, and feeds them to the loops of upsample_loops.h.
#include "kernels/upsample_copies.h"
#include "kernels/upsample_loops.h"
#include "threads.h"
#include "tile.h"

namespace foothill {
namespace {

// Lines are cut into strips that draw on about this many source elements, to stay in cache.
constexpr int64_t kStripElements = 1024;

constexpr int64_t kPrefetchBytes = 1024;

// What follows from the spans along the width.
struct Geometry {
  int64_t longest_span = 0;
  int64_t strip_width, strips;
  int64_t source_capacity;  // elements that a strip, and the vector that ends it, can draw on
  int64_t sums_step, longest_run;
  int64_t lead;  // how many bytes ahead a source line is fetched
  bool near = kCanPickNear;
  bool halves;         // a scale of exactly 2 along a line of one channel
  bool is_plain_copy;  // the loops of upsample_copies.h can make a line

  explicit Geometry(const UpsamplePlan& plan) : halves(plan.channels == 1) {
    const Spans& spans = plan.width;
    bool doubles = plan.channels == 1;
    constexpr int kRegisterLanes = I32::kPartLanes;
    int64_t step = 1;
    for (int64_t i = 0; i < spans.count(); ++i) {
      longest_span = std::max(longest_span, spans[i].size());
      step = std::max(step, spans[i].end - (i ? spans[i - 1].end : spans[i].begin));
      halves &= spans[i].begin == 2 * i && spans[i].size() == 2;
      doubles &= spans[i].begin == i / 2;
      near &= spans[i + kRegisterLanes - 1].begin - spans[i].begin < 2 * kRegisterLanes;
    }
    is_plain_copy = plan.copies_bits && (doubles || plan.channels >= kLanes);
    step = std::max(step, longest_span);
    strip_width = std::max<int64_t>(kStripElements / (step * plan.channels), 1);
    if (plan.channels == 1) strip_width = round_up(strip_width, kLanes);
    strip_width = std::min(strip_width, spans.count());
    strips = ceil_div(spans.count(), strip_width);
    const int64_t reach = plan.channels == 1 ? round_up(strip_width, kLanes) : strip_width;
    source_capacity = std::min(reach * step * plan.channels, plan.source.line.count());
    const int64_t line_bytes = std::max<int64_t>(source_capacity * size_of(plan.source.type), 1);
    const int64_t heights = ceil_div(plan.height[plan.height.count() - 1].end, plan.height.count());
    lead = strips > 1 ? kPrefetchBytes
                      : ceil_div(kPrefetchBytes, line_bytes) * heights * plan.source.height_stride;
    sums_step = round_up(source_capacity + 1, kLanes);
    longest_run = strips > 1 ? 1 : std::max<int64_t>(kStripElements / sums_step, 1);
  }
};

template <class Format>
class Worker {
  using Lane = typename Format::Value::Lane;
  static constexpr bool kCopies = std::is_integral_v<Lane>;

 public:
  Worker(const UpsamplePlan& plan, const Addresses& addresses, const Geometry& geometry)
      : plan_(plan),
        geometry_(geometry),
        source_(addresses[0]),
        target_(addresses[1]),
        dense_source_(plan.source.line.is_dense(plan.source.type)),
        dense_target_(plan.target.line.is_dense(plan.target.type)),
        sums_(geometry.longest_run * geometry.sums_step + geometry.longest_span + 3 * kLanes),
        reduced_(1 < plan.channels && plan.channels < kLanes ? geometry.strip_width * plan.channels
                                                             : 0),
        gathered_(dense_source_ ? 0 : kStreams * geometry.source_capacity * Format::kSize),
        unscattered_(dense_target_ ? 0 : geometry.strip_width * plan.channels * Format::kSize) {}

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
    const int64_t strips = geometry_.strips;
    int64_t h = items.begin / strips, strip_index = items.begin % strips;
    for (int64_t item = items.begin; item < items.end;) {
      const Range strip = Range{0, plan_.width.count()}.piece(strip_index * geometry_.strip_width,
                                                              geometry_.strip_width);
      const Range columns{strip.begin * plan_.channels, strip.end * plan_.channels};
      char* line = plane + h * target.height_stride;
      char* dense = dense_target_ ? line + columns.begin * Format::kSize : unscattered_.data();
      const bool repeats_line_above = dense_target_ && item - strips >= items.begin &&
                                      plan_.height[h].begin == plan_.height[h - 1].begin &&
                                      plan_.height[h].end == plan_.height[h - 1].end;
      const Run run = run_from(plan_.depth[d], h, repeats_line_above ? 1 : items.end - item);
      if (repeats_line_above) {
        std::memcpy(dense, dense - target.height_stride, columns.size() * Format::kSize);
      } else {
        make_strips(volume, plan_.depth[d], plan_.height[h], strip, run, dense);
      }
      if (!dense_target_) scatter(target.type, target.line, columns, line, dense);
      item += run.length;
      if (++strip_index == strips) strip_index = 0, h += run.length;
    }
  }

  // The lines from `h` on whose spans are as long as its own, and follow each other.
  Run run_from(Range depths, int64_t h, int64_t most) const {
    const Spans& spans = plan_.height;
    const int64_t size = spans[h].size(), lines = depths.size() * size;
    const bool can_join =
        dense_source_ && dense_target_ && !kCopies && 0 < lines && lines <= kStreams;
    most = can_join ? std::min(most, geometry_.longest_run) : 1;
    int64_t length = 1;
    while (length < most && spans[h + length].size() == size) ++length;
    return {length, size * plan_.source.height_stride, plan_.target.height_stride,
            geometry_.sums_step};
  }

  void make_strips(const char* volume, Range depths, Range heights, Range strip, const Run& run,
                   char* target) {
    const Spans& spans = plan_.width;
    const int64_t channels = plan_.channels;
    const Range columns{spans[strip.begin].begin * channels, spans[strip.end - 1].end * channels};
    if (depths.size() == 0 || heights.size() == 0 || columns.size() == 0) {
      std::memset(target, 0, strip.size() * channels * Format::kSize);
      return;
    }
    const Lines<Format> lines = add_all_but_last_lines(volume, depths, heights, columns, run);
    if constexpr (kCopies) {
      if (geometry_.is_plain_copy) {
        return copy_strip<Format::kSize>(lines.starts[0], spans, strip, channels, target, false);
      }
    } else if (geometry_.halves && strip.size() >= kLanes) {
      return lines.unrolled([&](auto n) { halve_lines<n>(lines, run, target, strip.size()); });
    } else if (channels >= kLanes) {
      return lines.unrolled(
          [&](auto n) { pool_channels<n>(lines, run, spans, strip, channels, target); });
    }
    add(lines, run, columns.size());
    if (channels > 1) {
      const auto reduce =
          channels <= 4 ? reduce_channels<Format, 4> : reduce_channels<Format, kLanes>;
      return reduce(sums(), run, spans, strip, channels, reduced_.data(), target);
    }
    const auto terms = static_cast<int32_t>(geometry_.longest_span);
    if constexpr (kCanPickNear && sizeof(Lane) == 4) {
      const auto reduce = [&](auto most) {
        reduce_elements<Format, true>(sums(), run, spans, strip, most, target);
      };
      constexpr std::integral_constant<int32_t, kCopies ? 1 : 2> kUsualTerms;
      if (geometry_.near) return terms == kUsualTerms ? reduce(kUsualTerms) : reduce(terms);
    }
    for (int64_t i = 0; i < run.length; ++i) sums()[i * run.sums_step - 1] = 0;
    reduce_elements<Format, false>(sums(), run, spans, strip, terms, target);
  }

  void add(const Lines<Format>& lines, const Run& run, int64_t count) {
    lines.unrolled([&](auto n) { add_lines<n>(lines, run, sums(), count); });
  }

  // Returns the last group of lines, which is still to be added.
  Lines<Format> add_all_but_last_lines(const char* volume, Range depths, Range heights,
                                       Range columns, const Run& run) {
    const Volume& source = plan_.source;
    const int64_t bytes = columns.size() * Format::kSize;
    // Lines that follow each other in memory are fetched as one, in the order of their addresses:
    // the hardware prefetcher loses its way when one page is read in several places.
    const bool adjacent = dense_source_ && source.height_stride == bytes;
    Lines<Format> lines{{}, 0, nullptr, {}, (adjacent ? heights.size() : 1) * Format::kSize};
    for (int64_t d = depths.begin; d < depths.end; ++d) {
      for (int64_t h = heights.begin; h < heights.end; ++h) {
        if (lines.count == kStreams) {
          add(lines, run, columns.size());
          lines.count = 0;
          lines.so_far = sums();
        }
        const char* line = volume + d * source.depth_stride + h * source.height_stride;
        if (dense_source_) {
          const int64_t turn = adjacent ? h - heights.begin : 0;
          lines.leads[lines.count] =
              geometry_.lead + turn * (kLanes * Format::kSize - source.height_stride);
          lines.starts[lines.count++] = line + columns.begin * Format::kSize;
        } else {
          char* dense = gathered_.data() + lines.count * bytes;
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
  Buffer<Lane> sums_, reduced_;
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
  if constexpr (std::is_integral_v<typename Format::Value::Lane>) {
    const bool is_dense =
        plan.source.line.is_dense(plan.source.type) && plan.target.line.is_dense(plan.target.type);
    if (geometry.is_plain_copy && is_dense) return copy_dense_lines<Format::kSize>(plan, addresses);
  }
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
