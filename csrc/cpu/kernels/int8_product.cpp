// The exact product of int8 matrices. With few rows of x it is bound by memory, so the weight is
// read once, as it lies, and is never repacked as a whole.
#include "kernels/int8_product.h"

#include "kernels/int8_arithmetic.h"
#include "threads.h"

namespace foothill {
namespace {

// So many rows of x share one pass over the weight, in groups whose sums fit in the registers.
constexpr int64_t kRowsPerPass = 64;

// Calls visit(row, count) for each group, with a `count` that is known when compiling.
template <int kCount = kRowsPerGroup, class F>
INLINE void for_each_group(int64_t rows, F visit, int64_t row = 0) {
  for (; row + kCount <= rows; row += kCount) visit(row, std::integral_constant<int, kCount>{});
  if constexpr (kCount > 1) for_each_group<kCount / 2>(rows, visit, row);
}

// A line is a row of the weight, or a column if it is transposed. If fewer remain than are wanted,
// the last is repeated, and the caller multiplies it by zero or drops its result.
template <int64_t kCount>
INLINE void find_lines(const char* (&lines)[kCount], const char* first, int64_t remaining,
                       const Int8ProductPlan& plan) {
  for (int64_t i = 0; i < kCount; ++i) {
    lines[i] = first + std::min(i, remaining - 1) * plan.weight_stride;
  }
}

uint32_t sum_of(const int8_t* values, int64_t count) {
  uint32_t total = 0;
  for (int64_t i = 0; i < count; ++i) total += values[i];
  return total;
}

// For a weight whose rows are contiguous. Each thread takes some of those, and has sums of its own.
class ByRows {
 public:
  static constexpr int64_t kStep = 8;         // rows of the weight that are read side by side
  static constexpr int64_t kPanel = 1 << 13;  // the most columns

  explicit ByRows(const Int8ProductPlan& plan)
      : plan_(plan),
        registers_(ceil_div(std::min(plan.width, kPanel), kRegisterBytes) | 1),
        sums_(std::min(plan.rows, kRowsPerPass) * registers_),
        tile_(plan.rows > kFewRows ? kTileRegisters * (kTileSplits + 1) : 0) {}

  void clear() { std::fill(sums_.begin(), sums_.end(), SplitSums{}); }

  LOOP void add(const int8_t* x, int64_t rows, const char* weight, int64_t width, Range steps) {
    if (rows > kFewRows) {
      return add_by_tiles(x, rows, weight, width,
                          {steps.begin * kStep, std::min(steps.end * kStep, plan_.depth)});
    }
    for (int64_t first = steps.begin * kStep; first < steps.end * kStep; first += kStep) {
      const int64_t depth = std::min(kStep, plan_.depth - first);
      const char* lines[kStep];
      find_lines(lines, weight + first * plan_.weight_stride, depth, plan_);
      for_each_group(rows, [&](int64_t row, auto count) {
        add_lines<count>(x + row * plan_.depth + first, depth, lines, width,
                         &sums_[row * registers_], row == 0);
      });
    }
  }

  void add(const ByRows& other, int64_t row) {
    for (int64_t i = row * registers_; i < (row + 1) * registers_; ++i) {
      for (int part = 0; part < 4; ++part) sums_[i].of[part] += other.sums_[i].of[part];
    }
  }

  void write(int64_t row, uint32_t sum_of_x, int64_t width, int32_t* out) const {
    for (int64_t first = 0; first < width; first += kRegisterBytes) {
      uint32_t columns[kRegisterBytes];
      write_columns(sums_[row * registers_ + first / kRegisterBytes], sum_of_x, columns);
      std::memcpy(out + first, columns,
                  std::min<int64_t>(kRegisterBytes, width - first) * sizeof *out);
    }
  }

 private:
  // With more rows of x than this, arithmetic is the limit, so a tile of the weight is split once.
  static constexpr int64_t kFewRows = 4, kTileSplits = 32, kTileRegisters = 1024 / kRegisterBytes;

  // Adds split_of(step) times each row's `lanes`, for a register of columns.
  template <int kRows, class F>
  INLINE void accumulate(SplitSums* sums, const uint32_t (*lanes)[kTileSplits], int64_t count,
                         F split_of) const {
    PairSums totals[kRows][4];
#pragma GCC unroll 16
    for (int i = 0; i < 4 * kRows; ++i) totals[i / 4][i % 4] = sums[i / 4 * registers_].of[i % 4];
    // GCC unrolls this fully for a few rows. Unrolling it in part would spill the totals.
    for (int64_t step = 0; step < count; ++step) {
      const Split& weights = split_of(step);
#pragma GCC unroll 16
      for (int i = 0; i < 4 * kRows; ++i) {
        const int row = i % kRows, part = i / kRows;
        totals[row][part] = multiply_add(totals[row][part], weights.of[part],
                                         (Words)(PairSums{} + lanes[row][step]));
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < 4 * kRows; ++i) sums[i / 4 * registers_].of[i % 4] = totals[i / 4][i % 4];
  }

  LOOP void add_by_tiles(const int8_t* x, int64_t rows, const char* weight, int64_t width,
                         Range lines) {
    uint32_t lanes[kRowsPerPass][kTileSplits];
    for (int64_t first = lines.begin; first < lines.end; first += kTerms * kTileSplits) {
      const int64_t depth = std::min(kTerms * kTileSplits, lines.end - first);
      const int64_t count = ceil_div(depth, kTerms);
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t step = 0; step < count; ++step) {
          lanes[row][step] = lane_at(x + row * plan_.depth + first, kTerms * step, depth);
        }
      }
      for (int64_t left = 0; left < width; left += kTileRegisters * kRegisterBytes) {
        const int64_t bytes = std::min(kTileRegisters * kRegisterBytes, width - left);
        fill_tile(weight + first * plan_.weight_stride + left, depth, bytes);
        for (int64_t i = 0; i < ceil_div(bytes, kRegisterBytes); ++i) {
          const Split* const column = &tile_[i * (kTileSplits + 1)];
          SplitSums* const sums = &sums_[left / kRegisterBytes + i];
          for_each_group(rows, [&](int64_t row, auto group) {
            accumulate<group>(sums + row * registers_, lanes + row, count,
                              [&](int64_t step) -> const Split& { return column[step]; });
          });
        }
      }
    }
  }

  // Its columns are one more than a power of two apart, so that they do not share sets of the
  // cache.
  INLINE void fill_tile(const char* weight, int64_t depth, int64_t bytes) {
    for (int64_t first = 0; first < depth; first += kTerms) {
      const char* lines[kTerms];
      find_lines(lines, weight + first * plan_.weight_stride, depth - first, plan_);
      for_each_register(bytes, [&](int64_t column, int64_t count) {
        tile_[column / kRegisterBytes * (kTileSplits + 1) + first / kTerms] = split([&](int line) {
          prefetch(lines[line] + column, 2 * kTerms * plan_.weight_stride);
          return load_words(lines[line] + column, count);
        });
      });
    }
  }

  template <int kRows>
  INLINE void add_lines(const int8_t* x, int64_t depth, const char* const* lines, int64_t width,
                        SplitSums* sums, bool fetches_ahead) const {
    uint32_t lanes[kRows][kTileSplits];
    for (int row = 0; row < kRows; ++row) {
      for (int step = 0; step < kStep / kTerms; ++step) {
        lanes[row][step] = lane_at(x + row * plan_.depth, kTerms * step, depth);
      }
    }
    // The next lines are fetched in the order of their addresses, which memory serves fastest.
    const int64_t next = kStep * plan_.weight_stride;
    const bool is_dense = fetches_ahead && width == plan_.weight_stride;
    for_each_register(width, [&](int64_t column, int64_t bytes) {
      for (int byte = 0; is_dense && byte < kStep * kRegisterBytes; byte += kCacheLine) {
        prefetch(lines[0], next + column * kStep + byte);
      }
      accumulate<kRows>(sums + column / kRegisterBytes, lanes, kStep / kTerms, [&](int64_t step) {
        return split(
            [&](int line) { return load_words(lines[kTerms * step + line] + column, bytes); });
      });
    });
  }

  const Int8ProductPlan& plan_;
  int64_t registers_;  // in a row of sums: odd, so that rows do not share sets of the cache
  std::vector<SplitSums> sums_;
  std::vector<Split> tile_;
};

void multiply_by_rows(const Int8ProductPlan& plan, int threads, const int8_t* x, const char* weight,
                      int32_t* out) {
  const int64_t steps = ceil_div(plan.depth, ByRows::kStep);
  Team<ByRows> team(std::min<int64_t>(threads, steps), plan);
  for (int64_t column = 0; column < plan.width; column += ByRows::kPanel) {
    for (int64_t first = 0; first < plan.rows; first += kRowsPerPass) {
      const int64_t width = std::min(ByRows::kPanel, plan.width - column);
      const int64_t rows = std::min(kRowsPerPass, plan.rows - first);
      team.split({0, steps}, [&](ByRows& worker, Range share) {
        worker.clear();
        worker.add(x + first * plan.depth, rows, weight + column, width, share);
      });
      team.split({0, rows}, [&](ByRows&, Range share) {
        for (int64_t row = share.begin; row < share.end; ++row) {
          for (int64_t other = 1; other < team.size(); ++other) team[0].add(team[other], row);
          team[0].write(row, sum_of(x + (first + row) * plan.depth, plan.depth), width,
                        out + (first + row) * plan.width + column);
        }
      });
    }
  }
}

// For a transposed weight, where each result is a dot product. Each thread takes some columns.
class ByColumns {
 public:
  static constexpr int kStep = 4;  // columns that are read side by side

  explicit ByColumns(const Int8ProductPlan& plan)
      : plan_(plan),
        registers_(ceil_div(plan.depth, kRegisterBytes)),
        factors_(std::min(plan.rows, kRowsPerPass) * registers_) {}

  LOOP void multiply(const int8_t* x, int64_t rows, const char* weight, Range steps, int32_t* out) {
    for (int64_t i = 0; i < rows * registers_; ++i) {
      const int64_t first = i % registers_ * kRegisterBytes;
      const Words words = load_words(x + i / registers_ * plan_.depth + first,
                                     std::min<int64_t>(kRegisterBytes, plan_.depth - first));
      factors_[i] = Factors::of(words);
    }
    uint32_t sums_of_x[kRowsPerPass];
    for (int64_t row = 0; row < rows; ++row) {
      sums_of_x[row] = sum_of(x + row * plan_.depth, plan_.depth);
    }
    for (int64_t first = steps.begin * kStep; first < steps.end * kStep; first += kStep) {
      const int64_t width = std::min<int64_t>(kStep, plan_.width - first);
      const char* lines[kStep];
      find_lines(lines, weight + first * plan_.weight_stride, width, plan_);
      for_each_group(rows, [&](int64_t row, auto count) {
        multiply_lines<count>(&factors_[row * registers_], sums_of_x + row, lines, width,
                              out + row * plan_.width + first, row == 0);
      });
    }
  }

 private:
  template <int kRows>
  INLINE void multiply_lines(const Factors* factors, const uint32_t* sums_of_x,
                             const char* const* lines, int64_t width, int32_t* out,
                             bool fetches_ahead) const {
    PairSums totals[kStep * kRows] = {};
    for_each_register(plan_.depth, [&](int64_t first, int64_t bytes) {
      for (int byte = 0; fetches_ahead && byte < kStep * kRegisterBytes; byte += kCacheLine) {
        prefetch(lines[0], kStep * (plan_.weight_stride + first) + byte);
      }
#pragma GCC unroll 16
      for (int i = 0; i < kStep * kRows; ++i) {
        const Words words = load_words(lines[i / kRows] + first, bytes);
        factors[i % kRows * registers_ + first / kRegisterBytes].add_products(totals[i], words);
      }
    });
#pragma GCC unroll 16
    for (int i = 0; i < kStep * kRows; ++i) {
      const uint32_t total =
          fold<kPairs / 2>(totals[i], std::make_integer_sequence<int, kPairs>{})[0];
      if (i / kRows < width)
        out[i % kRows * plan_.width + i / kRows] =
            static_cast<int32_t>(Factors::exact(total, sums_of_x[i % kRows]));
    }
  }

  const Int8ProductPlan& plan_;
  int64_t registers_;  // in a row of x
  std::vector<Factors> factors_;
};

void multiply_by_columns(const Int8ProductPlan& plan, int threads, const int8_t* x,
                         const char* weight, int32_t* out) {
  Team<ByColumns>(threads, plan)
      .split({0, ceil_div(plan.width, ByColumns::kStep)}, [&](ByColumns& worker, Range share) {
        for (int64_t first = 0; first < plan.rows; first += kRowsPerPass) {
          worker.multiply(x + first * plan.depth, std::min(kRowsPerPass, plan.rows - first), weight,
                          share, out + first * plan.width);
        }
      });
}

}  // namespace

// No size may be 0.
template <>
void run_kernel<kIsa>(const Int8ProductPlan& plan, const Addresses& addresses) {
#ifdef __AVX512F__
  // Few processors have AVX-512 without VNNI, so they have no kernel of their own.
  if (!__builtin_cpu_supports("avx512vnni")) return run_kernel<Isa::avx2>(plan, addresses);
#endif
  const double work = static_cast<double>(plan.rows) * plan.depth * plan.width;
  (plan.is_transposed ? multiply_by_columns : multiply_by_rows)(
      plan, threads_for(std::max(plan.depth, plan.width), work),
      reinterpret_cast<const int8_t*>(addresses[0]), addresses[1],
      reinterpret_cast<int32_t*>(addresses[2]));
}

}  // namespace foothill
