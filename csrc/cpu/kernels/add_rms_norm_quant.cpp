// Feeds rows to the loops of row_loops.h: whole where they fit the cache, or else in segments.
#include <atomic>

#include "kernels/row_loops.h"
#include "threads.h"
#include "tile.h"

namespace foothill {
namespace {

using Plan = AddRmsNormQuantPlan;

// Wider rows are cut into segments of this many columns, so that scratch memory is bounded.
constexpr int64_t kSegment = 16384;

// Rows up to this wide go through each pass in groups, whose sums fill this many elements.
constexpr int64_t kNarrowRow = 256, kGroupElements = 1024;

// A segment of gamma, beta, a scale or a zero point, as float32.
class Parameter {
 public:
  Parameter(const Plan& plan, const Addresses& addresses, Plan::Operand operand, int64_t width)
      : matrix_(plan.operands[operand]),
        is_read_once_(plan.operands[Plan::kX1]->rows.count() == 1),
        converted_(matrix_ ? width : 0) {
    if (matrix_) tile_.emplace(*matrix_, addresses[operand], 1, width);
  }

  // Null if the operand is absent.
  const float* values(Range columns) {
    if (!matrix_ || columns.begin == first_column_) return values_;
    first_column_ = columns.begin;
    tile_->read({0, 1}, columns);
    const char* row = tile_->row(0);
    const bool is_usable = matrix_->type == Type::float32 && columns.size() % kLanes == 0 &&
                           reinterpret_cast<uintptr_t>(row) % alignof(float) == 0;
    // With more rows, a copy that starts on a cache line pays for itself.
    if (is_usable && is_read_once_) return values_ = reinterpret_cast<const float*>(row);
    convert(row, columns.size());
    return values_ = converted_.data();
  }

  bool has_zero(Range columns) {
    const float* all = values(columns);
    const int64_t count = all ? columns.size() : 0;
    int zeros = 0;
    for (int64_t i = 0; i < count; ++i) zeros |= all[i] == 0;
    return zeros;
  }

 private:
  void convert(const char* row, int64_t count) {
    float* values = converted_.data();
    if (matrix_->type == Type::int8) return load_row_of_bytes<int8_t>(row, values, count);
    if (matrix_->type == Type::uint8) return load_row_of_bytes<uint8_t>(row, values, count);
    with_format<Float16, BFloat16, Float32, Int32>(
        matrix_->type, [&](auto format) { load_row<decltype(format)>(row, values, count); });
  }

  const std::optional<Matrix>& matrix_;
  std::optional<Tile> tile_;
  bool is_read_once_;
  Buffer<float> converted_;
  const float* values_ = nullptr;
  int64_t first_column_ = -1;
};

void write_rstd(const Plan& plan, char* address, int64_t row, double rstd) {
  if (const std::optional<Matrix>& matrix = plan.operands[Plan::kRstd]) {
    store_float(address + matrix->rows.offset(row), rstd);
  }
}

class Worker {
 public:
  Worker(const Plan& plan, const Addresses& addresses, int64_t tile_rows, int64_t segment)
      : plan_(plan),
        loops_(plan),
        gamma_(plan, addresses, Plan::kGamma, segment),
        beta_(plan, addresses, Plan::kBeta, segment),
        scales_{{plan, addresses, Plan::kScales1, segment},
                {plan, addresses, Plan::kScales2, segment}},
        zero_points_{{plan, addresses, Plan::kZeros1, segment},
                     {plan, addresses, Plan::kZeros2, segment}},
        x1_(*plan.operands[Plan::kX1], addresses[Plan::kX1], tile_rows, segment),
        rstd_(addresses[Plan::kRstd]),
        x1_ahead_(*plan.operands[Plan::kX1], kReadAheadBytes),
        x2_ahead_(*plan.operands[plan.operands[Plan::kX2] ? Plan::kX2 : Plan::kX1],
                  kReadAheadBytes),
        group_(segment <= kNarrowRow ? kGroupElements / round_up(segment, kLanes) : 1),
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
    for (int64_t i = 0; i < rows.size(); ++i) {
      loops_.add(addends(discarded), {i, i + 1}, {sums_.data(), columns.size()}, totals + i);
    }
  }

  // `known_totals` holds the whole rows' sums of squares, or is null if `columns` is the whole row.
  void produce(Range rows, Range columns, const double* known_totals) {
    read(rows, columns);
    if (x_) x_->place(rows, columns);
    const int outputs = y_[1] ? 2 : 1;
    Quantizer quantizers[2];
    for (int i = 0; i < outputs; ++i) {
      y_[i]->place(rows, columns);
      quantizers[i] = {
          gamma_.values(columns),          beta_.values(columns), scales_[i].values(columns),
          zero_points_[i].values(columns), plan_.divide,          y_[i]->starts()};
    }
    const Addends inputs = addends(x_ ? x_->starts() : nullptr);
    const Sums sums{sums_.data(), columns.size()};
    double totals[Tile::kMaxRows];
    float rstds[Tile::kMaxRows];
    bool is_added = false;
    for (int64_t first = 0; first < rows.size(); first += group_) {
      const Range group = Range{0, rows.size()}.piece(first, group_);
      if (!is_added) loops_.add(inputs, group, sums, totals);
      for (int64_t i = 0; i < group.size(); ++i) {
        const double total = known_totals ? known_totals[first + i] : totals[i];
        rstds[i] = normalising_factor(total, sums.row(i), rows.begin + first + i, columns);
      }
      if (outputs == 2) loops_.finish(quantizers[1], group, sums, rstds);
      is_added = loops_.finish_and_add && group_ == 1 && group.end < rows.size();
      if (is_added) {
        totals[0] = loops_.finish_and_add(quantizers[0], inputs, first, sums, rstds[0]);
      } else {
        loops_.finish(quantizers[0], group, sums, rstds);
      }
    }
    if (x_) x_->write();
    for (int i = 0; i < outputs; ++i) y_[i]->write();
  }

 private:
  int64_t width() const { return plan_.operands[Plan::kX1]->columns.count(); }

  Addends addends(char* const* x) const {
    return {x1_.starts(), x2_ ? x2_->starts() : nullptr, x, x1_ahead_, x2_ahead_};
  }

  void read(Range rows, Range columns) {
    x1_.read(rows, columns);
    if (x2_) x2_->read(rows, columns);
  }

  // A factor that float32 cannot hold is applied here, which leaves 1.
  float normalising_factor(double sum_of_squares, float* sum, int64_t row, Range columns) {
    if (!plan_.operands[Plan::kGamma]) return 1;
    const double rstd = 1 / std::sqrt(sum_of_squares / width() + plan_.epsilon);
    if (columns.begin == 0) write_rstd(plan_, rstd_, row, rstd);
    if (rstd > 0x1p-120 && rstd < 0x1p120) return static_cast<float>(rstd);
    scale_in_float64(sum, columns.size(), rstd);
    return 1;
  }

  const Plan& plan_;
  RowLoops loops_;
  Parameter gamma_, beta_, scales_[2], zero_points_[2];
  Tile x1_;
  std::optional<Tile> x2_, x_, y_[2];
  char* rstd_;
  Lookahead x1_ahead_, x2_ahead_;
  int64_t group_;
  Buffer<float> sums_;
  Buffer<char> discarded_x_;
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
        worker.produce(rows, columns.piece(i * kSegment, kSegment), totals);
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
  team.split(rows, [&](Worker& worker, Range share) {
    for (int64_t first = share.begin; first < share.end; first += tile_rows) {
      worker.produce(share.piece(first, tile_rows), columns, nullptr);
    }
  });
}

}  // namespace foothill
