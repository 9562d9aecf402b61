// Row i of the result is row i - 1 times exp(x[i]), so each column keeps a running float64 product.
// Where that could leave float64's range, each keeps the sum of its exponents instead. Neither way
// subtracts anything.
#include "kernels/exp_segsum.h"

#include "simd/formats.h"
#include "streaming.h"
#include "threads.h"
#include "tile.h"

namespace foothill {
namespace {

// Columns are independent, so threads share a matrix in panels of this many.
constexpr int64_t kPanel = 1024;

// While the magnitudes of x add up to less than this, every product is a normal float64.
constexpr double kSafeExponent = 700;

// e^x as 2^n * e^r with |r| <= ln(2) / 2, by Taylor's series up to r^kDegree, for |x| <= 700.
// Degree 7 leaves a float32 within 0.7 ulp, and degree 12 has nearly all of a float64's digits.
template <int kDegree>
INLINE F64 exp(const F64& x) {
  constexpr double kLog2E = 1.4426950408889634;
  // ln(2) in two parts, of which the first is short enough to be multiplied by n exactly.
  constexpr double kLn2High = 0x1.62e42feep-1, kLn2Low = 0x1.a39ef35793c76p-33;
  // Adding this rounds to an integer, and leaves a biased exponent in the low bits.
  constexpr double kRounder = 0x1.8p52 + 1023;
  const F64 rounded = x * kLog2E + kRounder, n = rounded - kRounder;
  const F64 r = x - n * kLn2High - n * kLn2Low;
  double factorial = 1;
  for (int k = 2; k <= kDegree; ++k) factorial *= k;
  F64 series = 1 / factorial;
#pragma GCC unroll 16
  for (int k = kDegree; k > 0; --k) series = series * r + 1 / (factorial /= k);
  return series * (rounded.as<uint64_t>() << 52).as<double>();
}

// The two ways to go from one row to the next. `state` holds a number for each column, and starts
// as zeros. `diagonal` is the lane of the diagonal.
struct Products {
  static INLINE F32 below_diagonal(double* state, double factor) {
    const F64 products = F64::load(state) * factor;
    products.store(state);
    return narrow(products);
  }
  static INLINE F32 at_diagonal(double* state, double factor, int64_t diagonal) {
    static constexpr double kOneAmongZeros[2 * kLanes] = {0, 0, 0, 0, 0, 0, 0, 0, 0,
                                                          0, 0, 0, 0, 0, 0, 0, 1};
    const F64 products = F64::load(state) * factor + F64::load(kOneAmongZeros + kLanes - diagonal);
    products.store(state);
    return narrow(products);
  }
};

struct Sums {
  static INLINE F32 below_diagonal(double* state, const F64& term) {
    const F64 sums = F64::load(state) + term;
    sums.store(state);
    // The conversion to float32 deals with overflow and subnormals.
    return with_quiet_nans(narrow(exp<7>(min(140.0, max(-140.0, sums)))));
  }
  static INLINE F32 at_diagonal(double* state, double term, int64_t diagonal) {
    const F64 terms = widen(first_lanes(static_cast<float>(term), diagonal));
    return first_lanes(below_diagonal(state, terms), diagonal + 1);
  }
};

// `steps` holds each row's factor or term. The first row's diagonal is at `diagonal`, counted from
// the panel's first column.
template <class Format, class Method>
LOOP void write_rows(double* state, const double* steps, int64_t diagonal, char* const* rows,
                     int64_t count, int64_t width, bool streams) {
  const int64_t whole = width / kLanes * kLanes;
  for (int64_t i = 0; i < count; ++i, ++diagonal) {
    const RowWriter<Format> row(rows[i], streams);
    const double step = steps[i];
    int64_t j = 0;
    for (; j + kLanes <= std::min(diagonal, whole); j += kLanes) {
      row.write(j, {Method::below_diagonal(state + j, step)});
    }
    if (j < whole && diagonal >= 0) {
      row.write(j, {Method::at_diagonal(state + j, step, diagonal - j)});
      j += kLanes;
    }
    for (; j < whole; j += kLanes) row.write(j, {F32(0.0f)});
    if (j < width) {
      // A panel's width is a whole number of vectors, unless it is the last and has the diagonal.
      const F32 rest = diagonal < j ? 0.0f : Method::at_diagonal(state + j, step, diagonal - j);
      store<Format>(rows[i], j, rest, width - j);
    }
  }
}

class Worker {
 public:
  Worker(const ExpSegsumPlan& plan, const Addresses& addresses)
      : length_(plan.x.columns.count()),
        tile_rows_(std::min(length_, Tile::rows_for(plan.out, std::min(length_, kPanel)))),
        x_(plan.x, addresses[0], 1, length_),
        out_(plan.out, addresses[1], tile_rows_, std::min(length_, kPanel)),
        values_(length_),
        steps_(length_),
        state_(std::min(length_, kPanel)) {}

  template <class Format>
  void run(int64_t matrix, int64_t panel, bool streams) {
    const Range columns = Range{0, length_}.piece(panel * kPanel, kPanel);
    const Range all_rows{matrix * length_, (matrix + 1) * length_};
    x_.read({matrix, matrix + 1}, {0, length_});
    load_row<Format>(x_.row(matrix), values_.data(), length_);
    const auto write = find_steps() ? write_rows<Format, Products> : write_rows<Format, Sums>;
    std::fill_n(state_.data(), round_up(columns.size(), kLanes), 0.0);
    for (int64_t first = 0; first < length_; first += tile_rows_) {
      const Range rows = all_rows.piece(all_rows.begin + first, tile_rows_);
      out_.place(rows, columns);
      write(state_.data(), steps_.data() + first, first - columns.begin, out_.starts(), rows.size(),
            columns.size(), streams);
      out_.write();
    }
  }

 private:
  // Returns whether the steps are factors, and not terms.
  LOOP bool find_steps() {
    const float* values = values_.data();
    F32 magnitudes = 0.0f;
    for (int64_t i = 0; i < length_; i += kLanes) {
      magnitudes = magnitudes + magnitude(F32::load(values + i));
    }
    const bool multiplies = sum_lanes(magnitudes) < kSafeExponent;
    for (int64_t i = 0; i < length_; i += kLanes) {
      const F64 terms = load_doubles(values + i);
      (multiplies ? exp<12>(terms) : terms).store(steps_.data() + i);
    }
    return multiplies;
  }

  int64_t length_, tile_rows_;
  Tile x_, out_;
  Buffer<float> values_;
  Buffer<double> steps_, state_;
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
      with_faster_stores(share, matrices * panels, bytes, length, [&](Range items, bool streams) {
        for (int64_t item = items.begin; item < items.end; ++item) {
          // Left panels hold the most work, so they alternate with right ones.
          const int64_t turn = item % panels, panel = turn % 2 ? panels - 1 - turn / 2 : turn / 2;
          worker.run<decltype(format)>(item / panels, panel, streams);
        }
      });
    });
  });
}

}  // namespace foothill
