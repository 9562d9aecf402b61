// Squares are summed in float64, where none overflows or underflows. A line is cut into fixed
// blocks whose sums are added in order, so an element's index alone decides when it is added.
#include "kernels/norm.h"

#include <cmath>

#include "simd/formats.h"
#include "threads.h"
#include "tile.h"

namespace foothill {
namespace {

constexpr int64_t kBlock = 1024;
// As was fastest on a Xeon, and on a Zen 3.
constexpr int64_t kPrefetchBytes = kIsa == Isa::avx512 ? 3072 : 1024;

// Threads sum this many blocks of one line between two synchronisations.
constexpr int64_t kBlocksPerRound = 16384;

LOOP bool has_infinity(const char* block, int64_t count) {
  I32 found = 0;
  for_each_vector({0, count}, [&](int64_t i, auto lanes) {
    found = found | (magnitude(load<Float32>(block, i, lanes)) == INFINITY);
  });
  return any(found);
}

// Sixteen rows at a time, of under one vector each. `totals` has room for a whole vector.
LOOP void sum_short_rows(char* const* rows, int64_t count, int64_t width, int64_t lead,
                         double* totals) {
  for (int64_t first = 0; first < count; first += kLanes) {
    F64 squares[kLanes];
#pragma GCC unroll 16
    for (int64_t i = 0; i < kLanes; ++i) {
      const char* row = rows[std::min(first + i, count - 1)];
      prefetch(row, lead);
      const F64 values = widen(load<Float32>(row, 0, width % kLanes));
      squares[i] = values * values;
    }
    const F64 sums = sum_lanes_of_each<kLanes>(squares);
    sums.store(totals + first);
    const F32 rounded = narrow(sums);
    if (!any(rounded != rounded)) continue;
    for (int64_t i = first; i < std::min(first + kLanes, count); ++i) {
      if (has_infinity(rows[i], width)) totals[i] = INFINITY;
    }
  }
}

// `first_byte` is where the block lies in its row. Vectors take turns on two sums, so that no
// addition waits for the one before it.
INLINE double sum_squares(const char* block, int64_t count, int64_t first_byte, Lookahead ahead) {
  constexpr int64_t kSize = Float32::kSize, kStretch = 256;
  F64 even = 0.0, odd = 0.0;
  for (int64_t first = 0; first < count; first += kStretch) {
    const int64_t lead = ahead.at(first_byte + first * kSize);
    const auto add = [&](int64_t i, auto lanes) {
      prefetch(block, i * kSize + lead);
      even = add_square(even, lanes == kLanes ? load_doubles(block + i * kSize)
                                              : widen(load<Float32>(block, i, lanes)));
      std::swap(even, odd);
    };
    if (first + kStretch > count) {
      for_each_vector({first, count}, add);
    } else {
#pragma GCC unroll 16
      for (int64_t i = 0; i < kStretch; i += kLanes) add(first + i, AllLanes{});
    }
  }
  const double total = sum_lanes(even + odd);
  return std::isnan(total) && has_infinity(block, count) ? INFINITY : total;
}

// An infinity wins over a NaN.
double combine(double a, double b) { return a == INFINITY || b == INFINITY ? INFINITY : a + b; }

void store_root(char* address, double squares) { store_float(address, std::sqrt(squares)); }

LOOP void store_roots(const double* squares, const Matrix& out, Range rows, char* address) {
  float roots[Tile::kMaxRows];
  for (int64_t i = 0; i < rows.size(); ++i) {
    const auto root = static_cast<float>(std::sqrt(squares[i]));
    roots[i] = root == root ? root : std::numeric_limits<float>::quiet_NaN();
  }
  scatter(Type::float32, out.rows, rows, address, reinterpret_cast<const char*>(roots));
}

class Worker {
 public:
  Worker(const Matrix& a, char* address, int64_t tile_rows)
      : a_(a, address, tile_rows, kBlock), ahead_(a, kPrefetchBytes) {}

  // Adds each row's sum over at most one block of columns to its total.
  LOOP void add_block(Range rows, Range columns, double* totals) {
    a_.read(rows, columns);
    if (columns.end < kLanes && rows.size() > 1) {
      return sum_short_rows(a_.starts(), rows.size(), columns.end, ahead_.at(0), totals);
    }
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      double& total = totals[row - rows.begin];
      total = combine(
          total, sum_squares(a_.row(row), columns.size(), columns.begin * Float32::kSize, ahead_));
    }
  }

 private:
  Tile a_;
  Lookahead ahead_;
};

// The norms of prefixes of one row, on all threads. `lengths` rises.
class PrefixNorms {
 public:
  PrefixNorms(const Matrix& a, char* address, int64_t longest, int64_t count)
      : team_(threads_for(longest / kBlock + count, 4.0 * longest + 2.0 * kBlock * (count - 1)), a,
              address, 1),
        totals_(std::min(longest / kBlock, kBlocksPerRound) + 1) {}

  void run(int64_t row, const int64_t* lengths, int64_t count, char* results) {
    const Range rows{row, row + 1}, whole_blocks{0, lengths[count - 1] / kBlock};
    double* before = totals_.data();  // before[i]: all that precedes the round's block i
    before[0] = 0;
    for (int64_t first = 0, answered = 0; answered < count; first += kBlocksPerRound) {
      const Range blocks = whole_blocks.piece(first, kBlocksPerRound);
      team_.split(blocks, [&](Worker& worker, Range share) {
        for (int64_t block = share.begin; block < share.end; ++block) {
          double* sum = &(before[block - first + 1] = 0);
          worker.add_block(rows, {block * kBlock, (block + 1) * kBlock}, sum);
        }
      });
      for (int64_t i = 0; i < blocks.size(); ++i) before[i + 1] = combine(before[i], before[i + 1]);

      const int64_t* unreached =
          std::lower_bound(lengths + answered, lengths + count, (blocks.end + 1) * kBlock);
      team_.split({answered, unreached - lengths}, [&](Worker& worker, Range share) {
        for (int64_t i = share.begin; i < share.end; ++i) {
          const int64_t block = lengths[i] / kBlock;
          double total = before[block - first];
          worker.add_block(rows, {block * kBlock, lengths[i]}, &total);
          store_root(results + i * Float32::kSize, total);
        }
      });
      answered = unreached - lengths;
      before[0] = before[blocks.size()];
    }
  }

 private:
  Team<Worker> team_;
  Buffer<double> totals_;
};

}  // namespace

template <>
void run_kernel<kIsa>(const PrefixNormsPlan& plan, const Addresses& addresses) {
  if (plan.count == 0) return;
  const auto* lengths = reinterpret_cast<const int64_t*>(addresses[1]);
  PrefixNorms(plan.a, addresses[0], lengths[plan.count - 1], plan.count)
      .run(0, lengths, plan.count, addresses[2]);
}

template <>
void run_kernel<kIsa>(const NormPlan& plan, const Addresses& addresses) {
  const Range all_rows{0, plan.a.rows.count()}, columns{0, plan.a.columns.count()};
  const double row_bytes = 4.0 * columns.size();

  const int threads_on_rows = threads_for(all_rows.size(), row_bytes * all_rows.size());
  if (threads_for(columns.size() / kBlock, row_bytes) > threads_on_rows) {
    PrefixNorms norms(plan.a, addresses[0], columns.end, 1);
    for (int64_t row = 0; row < all_rows.end; ++row) {
      norms.run(row, &columns.end, 1, addresses[1] + plan.out.rows.offset(row));
    }
    return;
  }

  // Long dense rows are read one at a time, from end to end.
  const bool streams = plan.a.has_dense_rows() && columns.size() > kBlock;
  const int64_t tile_rows = streams ? 1 : Tile::rows_for(plan.a, kBlock);
  Team<Worker> team(threads_on_rows, plan.a, addresses[0], tile_rows);
  team.split(all_rows, [&](Worker& worker, Range share) {
    for (int64_t first = share.begin; first < share.end; first += tile_rows) {
      const Range rows = share.piece(first, tile_rows);
      double totals[Tile::kMaxRows];
      std::fill_n(totals, round_up(rows.size(), kLanes), 0.0);
      for (int64_t column = 0; column < columns.end; column += kBlock) {
        worker.add_block(rows, columns.piece(column, kBlock), totals);
      }
      store_roots(totals, plan.out, rows, addresses[1]);
    }
  });
}

}  // namespace foothill
