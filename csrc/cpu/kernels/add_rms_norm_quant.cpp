// Feeds rows to the loops of row_loops.h: whole where they fit the cache, or else in segments.
#include <atomic>
#include <numeric>

#include "kernels/row_loops.h"
#include "kernels/row_parameter.h"
#include "kernels/row_statistics.h"
#include "threads.h"
#include "tile.h"

namespace foothill {
namespace {

using Plan = AddRmsNormQuantPlan;

// Wider rows are cut into segments of this many columns, so that scratch memory is bounded.
constexpr int64_t kSegment = 16384;

// Narrow rows go through each pass in groups, whose sums fill at most this many elements.
constexpr int64_t kGroupElements = 2048;

// No group has more blocks than this in all.
constexpr int64_t kMostBlocks = kSegment / kBlock;

// Calls mend(i) for each value that is NaN or not between the bounds. Seldom is there one.
template <class F>
INLINE void for_each_outside(const double* values, int64_t count, Bounds bounds, F mend) {
  int64_t inside = 0;
  for (int64_t i = 0; i < count; ++i) inside += bounds.hold(values[i]);
  for (int64_t i = 0; inside < count && i < count; ++i) {
    if (!bounds.hold(values[i])) mend(i);
  }
}

void write_rstd(const Plan& plan, char* address, int64_t row, double rstd) {
  if (const std::optional<Matrix>& matrix = plan.operands[Plan::kRstd]) {
    store_float(address + matrix->rows.offset(row), rstd);
  }
}

// Fetching ahead only costs time where the rows are in the cache already.
int64_t read_ahead_bytes(const Plan& plan) {
  const Matrix& x1 = *plan.operands[Plan::kX1];
  return x1.rows.count() * x1.columns.count() <= 1 << 18 ? 0 : 1024;
}

class Worker {
 public:
  Worker(const Plan& plan, const Addresses& addresses, int64_t tile_rows, int64_t segment)
      : plan_(plan),
        loops_(plan),
        gamma_(parameter(addresses, Plan::kGamma, segment)),
        beta_(parameter(addresses, Plan::kBeta, segment)),
        scales_{parameter(addresses, Plan::kScales1, segment),
                parameter(addresses, Plan::kScales2, segment)},
        zero_points_{parameter(addresses, Plan::kZeros1, segment),
                     parameter(addresses, Plan::kZeros2, segment)},
        x1_(*plan.operands[Plan::kX1], addresses[Plan::kX1], tile_rows, segment),
        rstd_(addresses[Plan::kRstd]),
        x1_ahead_(*plan.operands[Plan::kX1], read_ahead_bytes(plan)),
        x2_ahead_(*plan.operands[plan.operands[Plan::kX2] ? Plan::kX2 : Plan::kX1],
                  read_ahead_bytes(plan)),
        is_in_place_(addresses[Plan::kX] == addresses[Plan::kX1] ||
                     addresses[Plan::kX] == addresses[Plan::kX2]),
        group_(std::clamp<int64_t>(kGroupElements / round_up(segment, kLanes), 1, kLanes)),
        sums_(group_ * round_up(segment, kLanes)),
        discarded_x_(segment < width() ? segment * sizeof(float) : 0) {
    const auto open = [&](std::optional<Tile>& tile, Plan::Operand operand) {
      if (const auto& matrix = plan.operands[operand])
        tile.emplace(*matrix, addresses[operand], tile_rows, segment);
    };
    open(x2_, Plan::kX2);
    open(x_, Plan::kX);
    open(y_[0], Plan::kY1);
    open(y_[1], Plan::kY2);
  }

  bool has_zero_scale(int which, Range columns) { return scales_[which].has_zero(columns); }

  // Finds each row's sum of squares over `columns`, and writes no output.
  void measure(Range rows, Range columns, double* totals) {
    read(rows, columns);
    char* discarded[Tile::kMaxRows];
    std::fill_n(discarded, rows.size(), discarded_x_.data());
    const Sums sums{sums_.data(), squares_, columns.size()};
    for (int64_t i = 0; i < rows.size(); ++i) {
      loops_.add(addends(discarded, false), {i, i + 1}, sums);
      double total[kLanes];
      add_up_squares(sums, {i, i + 1}, nullptr, total);
      totals[i] = total[0];
    }
  }

  // `known_totals` holds the whole rows' sums of squares, or is null if `columns` is the whole row.
  void produce(Range rows, Range columns, const double* known_totals, bool streams) {
    read(rows, columns);
    if (x_) x_->place(rows, columns);
    const int outputs = y_[1] ? 2 : 1;
    Quantizer quantizers[2];
    for (int i = 0; i < outputs; ++i) {
      y_[i]->place(rows, columns);
      quantizers[i] = {gamma_.values(columns),
                       beta_.values(columns),
                       scales_[i].per_column(columns),
                       zero_points_[i].per_column(columns),
                       plan_.divide,
                       y_[i]->starts(),
                       streams};
    }
    // A line that has just been read is in the cache already.
    const Addends inputs = addends(x_ ? x_->starts() : nullptr, streams && !is_in_place_);
    const Sums sums{sums_.data(), squares_, columns.size()};
    bool is_added = false;
    for (int64_t first = 0; first < rows.size(); first += group_) {
      const Range group = Range{0, rows.size()}.piece(first, group_);
      if (!is_added) loops_.add(inputs, group, sums);
      float rstds[kLanes];
      if (plan_.operands[Plan::kGamma]) {
        double totals[kLanes];
        add_up_squares(sums, group, inputs.x, totals);
        const Range numbers{rows.begin + group.begin, rows.begin + group.end};
        find_rstds(known_totals ? known_totals + first : totals, sums, numbers, columns, rstds);
      } else {
        std::fill_n(rstds, kLanes, 1.0f);
      }
      if (outputs == 2) loops_.finish(quantizers[1], group, sums, rstds);
      is_added = loops_.finish_and_add && group.end + group_ <= rows.size();
      if (is_added) {
        loops_.finish_and_add(quantizers[0], inputs, group, sums, rstds);
      } else {
        loops_.finish(quantizers[0], group, sums, rstds);
      }
    }
    if (x_) x_->write();
    for (int i = 0; i < outputs; ++i) y_[i]->write();
  }

 private:
  int64_t width() const { return plan_.operands[Plan::kX1]->columns.count(); }

  RowParameter parameter(const Addresses& addresses, Plan::Operand operand, int64_t segment) const {
    const int64_t rows = plan_.operands[Plan::kX1]->rows.count();
    const std::optional<Matrix>& matrix = plan_.operands[operand];
    const bool may_be_uniform = operand >= Plan::kScales1;
    return {matrix ? &*matrix : nullptr, addresses[operand], rows, segment, may_be_uniform};
  }

  Addends addends(char* const* x, bool streams) const {
    return {x1_.starts(), x2_ ? x2_->starts() : nullptr, x, x1_ahead_, x2_ahead_, streams};
  }

  void read(Range rows, Range columns) {
    x1_.read(rows, columns);
    if (x2_) x2_->read(rows, columns);
  }

  // Each row's sum of squares, after the first pass. `x` lists the rows that it wrote, if any.
  // `totals` has room for a whole vector.
  void add_up_squares(const Sums& sums, Range rows, char* const* x, double* totals) const {
    const int64_t blocks = sums.blocks();
    float block_totals[kMostBlocks] = {};
    for (int64_t i = 0; i < rows.size() * blocks; i += kLanes) {
      sum_lanes_of_each<kLanes>(squares_ + i).store(block_totals + i);
    }
    if (blocks == 1) {
      load_doubles(block_totals).store(totals);
    } else {
      for (int64_t i = 0; i < rows.size(); ++i) {
        totals[i] =
            std::accumulate(block_totals + i * blocks, block_totals + (i + 1) * blocks, 0.0);
      }
    }
    for_each_outside(totals, rows.size(), usual_totals(sums.width), [&](int64_t i) {
      if (x && std::isnan(totals[i])) {
        loops_.store_x(x[rows.begin + i], sums.row(i), sums.width);  // again, with quiet NaNs
      }
      totals[i] = sum_squares_in_float64(sums.row(i), sums.width);
    });
  }

  // A factor that float32 cannot hold is applied to the sums here, which leaves 1.
  void find_rstds(const double* totals, const Sums& sums, Range rows, Range columns, float* rstds) {
    const double count = width(), epsilon = plan_.epsilon;
    double exact[kLanes] = {};
    for (int64_t i = 0; i < rows.size(); ++i) exact[i] = 1 / std::sqrt(totals[i] / count + epsilon);
    for (int64_t i = 0; rstd_ && columns.begin == 0 && i < rows.size(); ++i) {
      write_rstd(plan_, rstd_, rows.begin + i, exact[i]);
    }
    narrow(F64::load(exact)).store(rstds);
    for_each_outside(exact, rows.size(), kUsualRstds, [&](int64_t i) {
      scale_in_float64(sums.row(i), sums.width, exact[i]);
      rstds[i] = 1;
    });
  }

  const Plan& plan_;
  RowLoops loops_;
  RowParameter gamma_, beta_, scales_[2], zero_points_[2];
  Tile x1_;
  std::optional<Tile> x2_, x_, y_[2];
  char* rstd_;
  Lookahead x1_ahead_, x2_ahead_;
  bool is_in_place_;
  int64_t group_;
  Buffer<float> sums_;
  Buffer<char> discarded_x_;
  F32 squares_[kMostBlocks] = {};
};

void refuse_zero_scales(const Plan& plan, Team<Worker>& team, Range columns) {
  std::atomic<bool> found[2] = {false, false};
  team.split({0, ceil_div(columns.size(), kSegment)}, [&](Worker& worker, Range share) {
    for (int64_t i = share.begin; i < share.end; ++i) {
      for (const int which : {0, 1}) {
        if (worker.has_zero_scale(which, columns.piece(i * kSegment, kSegment)))
          found[which] = true;
      }
    }
  });
  for (const int which : {0, 1}) {
    if (found[which]) throw Refusal(plan.zero_scale_messages[which]);
  }
}

// Threads share each row: all its segments are measured, then all are read again and produced.
void run_in_segments(Team<Worker>& team, Range all_rows, Range columns, int64_t tile_rows) {
  const Range segments{0, ceil_div(columns.size(), kSegment)};
  const Buffer<double> partial(segments.size() * tile_rows);
  for (int64_t first = 0; first < all_rows.end; first += tile_rows) {
    const Range rows = all_rows.piece(first, tile_rows);
    team.split(segments, [&](Worker& worker, Range share) {
      for (int64_t i = share.begin; i < share.end; ++i) {
        worker.measure(rows, columns.piece(i * kSegment, kSegment), partial.data() + i * tile_rows);
      }
    });
    double* totals = partial.data();
    for (int64_t i = 1; i < segments.end; ++i) {
      for (int64_t row = 0; row < rows.size(); ++row) totals[row] += totals[i * tile_rows + row];
    }
    team.split(segments, [&](Worker& worker, Range share) {
      for (int64_t i = share.begin; i < share.end; ++i) {
        worker.produce(rows, columns.piece(i * kSegment, kSegment), totals, false);
      }
    });
  }
}

}  // namespace

template <>
void run_kernel<kIsa>(const Plan& plan, const Addresses& addresses) {
  const Matrix& x1 = *plan.operands[Plan::kX1];
  const Range rows{0, x1.rows.count()}, columns{0, x1.columns.count()};
  if (columns.size() == 0) {
    const int64_t means_of_nothing = plan.operands[Plan::kRstd] ? rows.end : 0;
    for (int64_t row = 0; row < means_of_nothing; ++row)
      write_rstd(plan, addresses[Plan::kRstd], row, NAN);
    return;
  }

  const int64_t segment = std::min(columns.size(), kSegment);
  int64_t tile_rows = std::max<int64_t>(rows.size(), 1);
  for (const Plan::Operand operand : {Plan::kX1, Plan::kX2, Plan::kX, Plan::kY1, Plan::kY2}) {
    const std::optional<Matrix>& matrix = plan.operands[operand];
    if (matrix) tile_rows = std::min(tile_rows, Tile::rows_for(*matrix, segment));
  }
  const bool segmented = segment < columns.size();
  const double bytes = (3.0 * size_of(x1.type) + 1) * rows.size() * columns.size();
  const int64_t items = segmented ? ceil_div(columns.size(), kSegment) : rows.size();
  Team<Worker> team(threads_for(items, bytes), plan, addresses, tile_rows, segment);

  if (plan.divide) refuse_zero_scales(plan, team, columns);
  if (segmented) return run_in_segments(team, rows, columns, tile_rows);
  const double written =
      (plan.operands[Plan::kX] ? size_of(x1.type) : 0) + size_of(plan.operands[Plan::kY1]->type);
  team.split(rows, [&](Worker& worker, Range share) {
    with_faster_stores(share, rows.end, written * rows.end * columns.end, columns.end,
                       [&](Range piece, bool streams) {
                         for (int64_t first = piece.begin; first < piece.end; first += tile_rows) {
                           worker.produce(piece.piece(first, tile_rows), columns, nullptr, streams);
                         }
                       });
  });
}

}  // namespace foothill
