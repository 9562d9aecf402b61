// From the bottom row up, each row's products join running column sums. After row k these hold
// the terms with i >= k, so gradInput[k] is the sum of the first k of them. Nothing is subtracted.
#include "simd/formats.h"
#include "threads.h"
#include "tile.h"

namespace foothill {
namespace {

using Plan = ExpSegsumBackwardPlan;

// Triangular rows are too short for the hardware prefetcher to follow. So each row fetches
// the one this far above it, or, in a matrix that fits the first cache, its twin in the next.
constexpr int64_t kRowsAhead = 16;
constexpr int64_t kSmallMatrixBytes = 16 << 10;

// Adds the first k products of a row to `columns`, and returns the sum of those k columns.
template <class Format>
INLINE float add_row(const char* grad, const char* output, float* columns, int64_t k,
                     int64_t length, int64_t grad_ahead, int64_t output_ahead) {
  const auto add_products = [&](int64_t j, auto lanes) {
    prefetch(grad, j * Format::kSize + grad_ahead);
    prefetch(output, j * Format::kSize + output_ahead);
    const F32 sums =
        F32::load(columns + j) + load<Format>(grad, j, lanes) * load<Format>(output, j, lanes);
    sums.store(columns + j);
    return sums;
  };
  F32 total = 0.0f;
  int64_t j = 0;
  for (; j + kLanes < k; j += kLanes) total = total + add_products(j, AllLanes{});
  // Lanes from the diagonal on spoil their columns, which no row above this one uses.
  const F32 last = add_products(j, std::min<int64_t>(kLanes, length - j));
  return sum_lanes(total + first_lanes(last, k - j));
}

class Worker {
 public:
  Worker(const Plan& plan, const Addresses& addresses)
      : plan_(plan),
        length_(plan.output.columns.count()),
        tile_rows_(std::min({length_, Tile::rows_for(plan.grad_output, length_),
                             Tile::rows_for(plan.output, length_)})),
        grad_(plan.grad_output, addresses[0], tile_rows_, length_),
        output_(plan.output, addresses[1], tile_rows_, length_),
        result_(plan.grad_input, addresses[2], 1, length_),
        columns_(length_),
        sums_(length_) {}

  template <class Format>
  LOOP void run(int64_t matrix) {
    const int64_t length = length_, top = matrix * length;
    float *columns = columns_.data(), *sums = sums_.data();
    std::fill_n(columns, round_up(length, kLanes), 0.0f);
    sums[0] = 0;
    const bool small = length * length * Format::kSize <= kSmallMatrixBytes;
    const int64_t rows_ahead = small ? length : -kRowsAhead;
    const int64_t grad_ahead = plan_.grad_output.rows.inner().stride * rows_ahead;
    const int64_t output_ahead = plan_.output.rows.inner().stride * rows_ahead;
    for (int64_t end = length; end > 1; end -= tile_rows_) {
      const Range rows{std::max<int64_t>(end - tile_rows_, 0), end};
      const Range lower{0, std::min(round_up(end, kLanes), length)};
      grad_.read({top + rows.begin, top + rows.end}, lower);
      output_.read({top + rows.begin, top + rows.end}, lower);
      for (int64_t k = rows.end - 1; k >= std::max<int64_t>(rows.begin, 1); --k) {
        sums[k] = add_row<Format>(grad_.row(top + k), output_.row(top + k), columns, k, length,
                                  grad_ahead, output_ahead);
      }
    }
    result_.place({matrix, matrix + 1}, {0, length});
    store_row<Format>(result_.row(matrix), sums, length);
    result_.write();
  }

 private:
  const Plan& plan_;
  int64_t length_, tile_rows_;
  Tile grad_, output_, result_;
  Buffer<float> columns_, sums_;
};

}  // namespace

template <>
void run_kernel<kIsa>(const Plan& plan, const Addresses& addresses) {
  const int64_t matrices = plan.grad_input.rows.count(), length = plan.output.columns.count();
  if (matrices == 0 || length == 0) return;
  const double bytes = static_cast<double>(matrices) * length * length * size_of(plan.output.type);
  Team<Worker> team(threads_for(matrices, bytes), plan, addresses);
  with_format<Float16, BFloat16, Float32>(plan.output.type, [&](auto format) {
    team.split({0, matrices}, [](Worker& worker, Range share) {
      for (int64_t i = share.begin; i < share.end; ++i) worker.run<decltype(format)>(i);
    });
  });
}

}  // namespace foothill
