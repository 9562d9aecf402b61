// Each column keeps its own float64 sum, which grows by x[i] on row i. Nothing is subtracted.
#include "kernels/exp_segsum.h"

#include "simd/formats.h"
#include "threads.h"
#include "tile.h"

namespace foothill {
namespace {

// Columns are independent, so threads share a matrix in panels of this many.
constexpr int64_t kPanel = 1024;

// e^x as 2^n * 2^f with |f| <= 1/2. In float64, a short Taylor series leaves the float32 result
// within 0.7 ulp, and the one conversion at the end deals with overflow and subnormals.
INLINE F32 exp(const F64& x) {
  constexpr double kLog2E = 1.4426950408889634, kLn2 = 0.6931471805599453;
  constexpr double k1 = kLn2, k2 = k1 * kLn2 / 2, k3 = k2 * kLn2 / 3, k4 = k3 * kLn2 / 4,
                   k5 = k4 * kLn2 / 5, k6 = k5 * kLn2 / 6, k7 = k6 * kLn2 / 7;
  // Adding this rounds to an integer, and leaves a biased exponent in the low bits.
  constexpr double kRounder = 0x1.8p52 + 1023;
  const F64 power = min(200.0, max(-200.0, x * kLog2E));
  const F64 rounded = power + kRounder;
  const F64 f = power - (rounded - kRounder), f2 = f * f;
  const F64 low = (f * k3 + k2) * f2 + (f * k1 + 1.0), high = (f * k7 + k6) * f2 + (f * k5 + k4);
  return narrow((high * (f2 * f2) + low) * (rounded.as<uint64_t>() << 52).as<double>());
}

// `sums` holds row i - 1's exponents, with zeros from the diagonal on. `i` counts from the
// panel's first column.
template <class Format>
LOOP void write_row(double* sums, double x, int64_t i, char* row, int64_t length) {
  int64_t j = 0;
  for (; j + kLanes <= std::min(i, length); j += kLanes) {
    const F64 exponents = F64::load(sums + j) + x;
    exponents.store(sums + j);
    store<Format>(row, j, with_quiet_nans(exp(exponents)));
  }
  if (j < length && i >= 0) {
    const F64 exponents = F64::load(sums + j) + widen(first_lanes(static_cast<float>(x), i - j));
    exponents.store(sums + j);
    const int64_t lanes = std::min<int64_t>(kLanes, length - j);
    store<Format>(row, j, first_lanes(with_quiet_nans(exp(exponents)), i - j + 1), lanes);
    j += lanes;
  }
  std::memset(row + j * Format::kSize, 0, (length - j) * Format::kSize);
}

class Worker {
 public:
  Worker(const ExpSegsumPlan& plan, const Addresses& addresses)
      : length_(plan.x.columns.count()),
        tile_rows_(std::min(length_, Tile::rows_for(plan.out, std::min(length_, kPanel)))),
        x_(plan.x, addresses[0], 1, length_),
        out_(plan.out, addresses[1], tile_rows_, std::min(length_, kPanel)),
        values_(length_),
        sums_(std::min(length_, kPanel)) {}

  template <class Format>
  void run(int64_t matrix, int64_t panel) {
    const Range columns = Range{0, length_}.piece(panel * kPanel, kPanel);
    const Range all_rows{matrix * length_, (matrix + 1) * length_};
    x_.read({matrix, matrix + 1}, {0, length_});
    load_row<Format>(x_.row(matrix), values_.data(), length_);
    std::fill_n(sums_.data(), round_up(columns.size(), kLanes), 0.0);
    for (int64_t first = all_rows.begin; first < all_rows.end; first += tile_rows_) {
      const Range rows = all_rows.piece(first, tile_rows_);
      out_.place(rows, columns);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const int64_t i = row - all_rows.begin;
        write_row<Format>(sums_.data(), values_.data()[i], i - columns.begin, out_.row(row),
                          columns.size());
      }
      out_.write();
    }
  }

 private:
  int64_t length_, tile_rows_;
  Tile x_, out_;
  Buffer<float> values_;
  Buffer<double> sums_;
};

}  // namespace

template <>
void run_kernel<kIsa>(const ExpSegsumPlan& plan, const Addresses& addresses) {
  const int64_t matrices = plan.x.rows.count(), length = plan.x.columns.count();
  if (matrices == 0 || length == 0) return;
  const int64_t panels = ceil_div(length, kPanel);
  const double bytes = static_cast<double>(matrices) * length * length * size_of(plan.x.type);
  Team<Worker> team(threads_for(matrices * panels, bytes), plan, addresses);
  with_format<Float16, BFloat16, Float32>(plan.x.type, [&](auto format) {
    team.split({0, matrices * panels}, [&](Worker& worker, Range share) {
      for (int64_t item = share.begin; item < share.end; ++item) {
        // Left panels hold the most work, so they alternate with right ones.
        const int64_t turn = item % panels, panel = turn % 2 ? panels - 1 - turn / 2 : turn / 2;
        worker.run<decltype(format)>(item / panels, panel);
      }
    });
  });
}

}  // namespace foothill
