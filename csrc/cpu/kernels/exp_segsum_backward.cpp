// From the bottom row up, each row's products join running column sums. After row k these hold
// the terms with i >= k, so gradInput[k] is the sum of the first k of them. Nothing is subtracted.
#include "kernels/exp_segsum.h"
#include "simd/formats.h"
#include "threads.h"
#include "tile.h"

namespace foothill {
namespace {

using Plan = ExpSegsumBackwardPlan;

// A matrix is cut into panels of this many columns, whose results are added from left to right.
constexpr int64_t kPanel = 512;

// A band's rows are read side by side, so that a column's sum stays in a register.
constexpr int kBand = 8;
static_assert(kLanes % kBand == 0);

// Triangular rows are too short for the hardware prefetcher to follow. So each band fetches the one
// above it, or, in a matrix that fits the first cache, its twin in the next.
constexpr int64_t kSmallMatrixBytes = 16 << 10;

// With few registers, a band's totals spill, which a small matrix cannot hide behind its reads. Its
// rows are then taken one at a time, and the last matrix first, so that memory is one falling
// stream. The sums are the same.
constexpr bool kHasFewRegisters = kIsa == Isa::avx2 || kIsa == Isa::baseline;
constexpr int64_t kRowsAheadInStream = 4;

// The starts of a band's rows in one operand, and how far off the band to fetch lies.
struct Band {
  char* const* rows;
  int64_t ahead;
};

// A multiplication that meets a subnormal takes Intel's processors a hundred times as long.
INLINE bool nears_subnormals(const F32& values) {
  return any((magnitude(values) < 0x1p-110f) & (values != 0.0f));
}

// `top` is the band's first row, counted from the panel's first column. Row k's share goes to
// results[k - top].
template <class Format, bool kReadsSideBySide>
INLINE void add_band(Band grad, Band output, int64_t top, int64_t width, float* columns,
                     float* results) {
  const auto product = [](const F32& a, const F32& b) { return a * b; };
  // The same bytes: the float64 product is exact.
  const auto wide_product = [](const F32& a, const F32& b) { return narrow(widen(a) * widen(b)); };
  const auto all = [](const F32& sums, int64_t) { return sums; };
  const int64_t whole = std::min(top, width) / kLanes * kLanes;  // columns below every diagonal
  const auto is_tiny = [&](int64_t j) {
    return Format::kType != Type::float16 &&
           nears_subnormals(load<Format>(output.rows[kReadsSideBySide ? kBand / 2 : kBand - 1], j));
  };
  uint32_t tiny_strips = 0;
  static_assert(kPanel / kLanes <= 32);
  for (int64_t j = 0; !kReadsSideBySide && j < whole; j += kLanes) {
    tiny_strips |= uint32_t{is_tiny(j)} << j / kLanes;
  }

  constexpr int kTogether = kReadsSideBySide ? kBand : 1;
  F32 totals[kBand];
#pragma GCC unroll 1
  for (int first = kBand - kTogether; first >= 0; first -= kTogether) {
    F32 running[kTogether];
    for (F32& total : running) total = 0.0f;
    const auto add_strip = [&](int64_t j, auto lanes, auto multiply, auto below_diagonal) {
      F32 sums = F32::load(columns + j);
#pragma GCC unroll 16
      for (int i = kTogether - 1; i >= 0; --i) {
        const char *grads = grad.rows[first + i], *outputs = output.rows[first + i];
        prefetch(grads, j * Format::kSize + grad.ahead);
        prefetch(outputs, j * Format::kSize + output.ahead);
        sums = sums + multiply(load<Format>(grads, j, lanes), load<Format>(outputs, j, lanes));
        running[i] = running[i] + below_diagonal(sums, top + first + i - j);
      }
      sums.store(columns + j);
    };
    for (int64_t j = 0; j < whole; j += kLanes) {
      if (kReadsSideBySide ? is_tiny(j) : tiny_strips >> j / kLanes & 1) {
        add_strip(j, AllLanes{}, wide_product, all);
      } else {
        add_strip(j, AllLanes{}, product, all);
      }
    }
    // Lanes from the diagonal on spoil their columns, which no row above uses.
    if (whole + kLanes <= width) {
      add_strip(whole, AllLanes{}, product, first_lanes);
    } else if (whole < width) {
      add_strip(whole, width - whole, product, first_lanes);
    }
    std::copy_n(running, kTogether, totals + first);
  }
  float shares[kLanes];
  sum_lanes_of_each<kBand>(totals).store(shares);
  std::copy_n(shares, kBand, results);
}

// A whole matrix of at most kLanes rows, which stays in registers.
template <class Format, class Lanes>
INLINE void add_small_matrix(Band grad, Band output, Lanes length, char* result) {
  F32 sums = 0.0f, totals[kLanes];
#pragma GCC unroll 16
  for (int row = kLanes - 1; row >= 0; --row) {
    totals[row] = 0.0f;
    if (row == 0 || row >= length) continue;
    prefetch(grad.rows[row], grad.ahead);
    prefetch(output.rows[row], output.ahead);
    sums =
        sums + load<Format>(grad.rows[row], 0, length) * load<Format>(output.rows[row], 0, length);
    totals[row] = first_lanes(sums, row);
  }
  store<Format>(result, 0, with_quiet_nans(sum_lanes_of_each<kLanes>(totals)), length);
}

// Small matrices share a tile, since placing one costs more than their arithmetic.
class SmallMatrixWorker {
 public:
  SmallMatrixWorker(const Plan& plan, const Addresses& addresses)
      : plan_(plan),
        length_(plan.output.columns.count()),
        grad_(plan.grad_output, addresses[0], Tile::kMaxRows, length_),
        output_(plan.output, addresses[1], Tile::kMaxRows, length_),
        result_(plan.grad_input, addresses[2], Tile::kMaxRows, length_) {}

  template <class Format>
  LOOP void run(Range all_matrices) {
    constexpr int64_t kRowsAhead = 32;
    const int64_t length = length_, per_tile = Tile::kMaxRows / length;
    const int64_t grad_ahead = plan_.grad_output.rows.inner().stride * kRowsAhead;
    const int64_t output_ahead = plan_.output.rows.inner().stride * kRowsAhead;
    for (int64_t first = all_matrices.begin; first < all_matrices.end; first += per_tile) {
      const Range matrices = all_matrices.piece(first, per_tile);
      const Range rows{matrices.begin * length, matrices.end * length};
      grad_.read(rows, {0, length});
      output_.read(rows, {0, length});
      result_.place(matrices, {0, length});
      for (int64_t i = 0; i < matrices.size(); ++i) {
        const Band grad{grad_.starts() + i * length, grad_ahead};
        const Band output{output_.starts() + i * length, output_ahead};
        for_each_vector({0, length}, [&](int64_t, auto lanes) {
          add_small_matrix<Format>(grad, output, lanes, result_.starts()[i]);
        });
      }
      result_.write();
    }
  }

 private:
  const Plan& plan_;
  int64_t length_;
  Tile grad_, output_, result_;
};

class Worker {
 public:
  Worker(const Plan& plan, const Addresses& addresses)
      : plan_(plan),
        length_(plan.output.columns.count()),
        width_(std::min(length_, kPanel)),
        grad_(plan.grad_output, addresses[0], std::min(length_, Tile::kMaxRows), width_),
        output_(plan.output, addresses[1], std::min(length_, Tile::kMaxRows), width_),
        result_(plan.grad_input, addresses[2], 1, length_),
        columns_(width_),
        zeros_(width_),
        shares_(length_),
        sums_(length_) {
    std::fill_n(zeros_.data(), round_up(width_, kLanes), 0.0f);
  }

  // Finds the panel's share of each result from its first column on.
  template <class Format>
  void measure(int64_t matrix, int64_t left) {
    if constexpr (kHasFewRegisters) {
      if (is_small()) return measure<Format, false>(matrix, left, -kRowsAheadInStream);
    }
    measure<Format, true>(matrix, left, is_small() ? length_ : -kBand);
  }

  bool is_small() const {
    return length_ * length_ * size_of(plan_.output.type) <= kSmallMatrixBytes;
  }

  template <class Format, bool kReadsSideBySide>
  LOOP void measure(int64_t matrix, int64_t left, int64_t rows_ahead) {
    const int64_t length = length_, origin = matrix * length + left;
    const int64_t width = std::min(kPanel, length - left), height = length - left;
    const int64_t grad_ahead = plan_.grad_output.rows.inner().stride * rows_ahead;
    const int64_t output_ahead = plan_.output.rows.inner().stride * rows_ahead;
    float *columns = columns_.data(), *shares = shares_.data() + left;
    std::fill_n(columns, round_up(width, kLanes), 0.0f);

    for (int64_t first = (height - 1) / Tile::kMaxRows * Tile::kMaxRows; first >= 0;
         first -= Tile::kMaxRows) {
      const Range rows = Range{0, height}.piece(first, Tile::kMaxRows);
      const Range lower{left, left + std::min(round_up(rows.end, kLanes), width)};
      grad_.read({origin + rows.begin, origin + rows.end}, lower);
      output_.read({origin + rows.begin, origin + rows.end}, lower);
      for (int64_t top = (rows.size() - 1) / kBand * kBand; top >= 0; top -= kBand) {
        char* padded[2][kBand];
        const auto band = [&](const Tile& tile, char** spare) -> char* const* {
          if (top + kBand <= rows.size()) return tile.starts() + top;
          std::fill_n(spare, kBand, reinterpret_cast<char*>(zeros_.data()));
          std::copy(tile.starts() + top, tile.starts() + rows.size(), spare);
          return spare;
        };
        add_band<Format, kReadsSideBySide>({band(grad_, padded[0]), grad_ahead},
                                           {band(output_, padded[1]), output_ahead}, first + top,
                                           width, columns, shares + first + top);
      }
    }
  }

  // Adds the shares that `source` found for the panel at `left`.
  void collect(const Worker& source, int64_t left) {
    float* sums = sums_.data();
    const float* shares = source.shares_.data();
    for (int64_t k = left; k < length_; k += kLanes) {
      const F32 share = F32::load(shares + k);
      (left ? F32::load(sums + k) + share : share).store(sums + k);
    }
  }

  template <class Format>
  void write(int64_t matrix) {
    result_.place({matrix, matrix + 1}, {0, length_});
    store_row<Format>(result_.row(matrix), sums_.data(), length_);
    result_.write();
  }

 private:
  const Plan& plan_;
  int64_t length_, width_;
  Tile grad_, output_, result_;
  Buffer<float> columns_, zeros_, shares_, sums_;
};

template <class Format>
void run_by_matrices(Team<Worker>& team, int64_t matrices, int64_t length) {
  team.split({0, matrices}, [&](Worker& worker, Range share) {
    for (int64_t i = 0; i < share.size(); ++i) {
      const int64_t matrix =
          kHasFewRegisters && worker.is_small() ? share.end - 1 - i : share.begin + i;
      for (int64_t left = 0; left < length; left += kPanel) {
        worker.measure<Format>(matrix, left);
        worker.collect(worker, left);
      }
      worker.write<Format>(matrix);
    }
  });
}

// For matrices too few to go round: each thread takes one panel a round.
template <class Format>
void run_by_panels(Team<Worker>& team, int64_t matrices, int64_t length) {
  const Range all_panels{0, ceil_div(length, kPanel)};
  for (int64_t matrix = 0; matrix < matrices; ++matrix) {
    for (int64_t first = 0; first < all_panels.end; first += team.size()) {
      const Range panels = all_panels.piece(first, team.size());
      team.split(panels, [&](Worker& worker, Range one) {
        worker.measure<Format>(matrix, one.begin * kPanel);
      });
      for (int64_t i = 0; i < panels.size(); ++i) team[0].collect(team[i], (first + i) * kPanel);
    }
    team[0].write<Format>(matrix);
  }
}

}  // namespace

template <>
void run_kernel<kIsa>(const Plan& plan, const Addresses& addresses) {
  const int64_t matrices = plan.grad_input.rows.count(), length = plan.output.columns.count();
  if (matrices == 0 || length == 0) return;
  const double bytes = static_cast<double>(length) * length * size_of(plan.output.type);
  const int on_matrices = threads_for(matrices, bytes * matrices);
  const int on_panels = threads_for(length / kPanel, bytes);
  with_format<Float16, BFloat16, Float32>(plan.output.type, [&](auto format) {
    using Format = decltype(format);
    if (length <= kLanes) {
      return Team<SmallMatrixWorker>(on_matrices, plan, addresses)
          .split({0, matrices},
                 [](SmallMatrixWorker& worker, Range share) { worker.run<Format>(share); });
    }
    Team<Worker> team(std::max(on_matrices, on_panels), plan, addresses);
    const auto run = on_panels > on_matrices ? run_by_panels<Format> : run_by_matrices<Format>;
    run(team, matrices, length);
  });
}

}  // namespace foothill
