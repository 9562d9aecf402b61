// Two passes over a row. The first adds, writes x and keeps the float32 sum in cache; the second
// normalises and quantises from there, while the next row is fetched.
#include <cmath>

#include "simd/formats8.h"
#include "threads.h"
#include "tile.h"

namespace foothill {
namespace {

using Plan = AddRmsNormQuantPlan;

// Wider rows are cut into segments of this many columns, so that scratch memory is bounded.
constexpr int64_t kSegment = 16384;

// Squares are summed in float32 over this many columns, and from there on in float64.
constexpr int64_t kBlock = 512;

LOOP double sum_squares_in_float64(const float* values, int64_t count) {
  F64 total = 0.0;
  for (int64_t i = 0; i < count; i += kLanes) total = add_square(total, load_doubles(values + i));
  return sum_lanes(total);
}

// Returns the sum of the squares. `sum` is padded with zeros to a whole vector.
template <class Input, class Step, bool kAdds>
LOOP double add_row(const char* x1, const char* x2, char* x, float* sum, int64_t count) {
  double total = 0;
  for (int64_t first = 0; first < count; first += kBlock) {
    F32 squares = 0.0f;
    for_each_vector(Range{0, count}.piece(first, kBlock), [&](int64_t i, auto lanes) {
      F32 value = load<Input>(x1, i, lanes);
      if constexpr (kAdds) {
        value = round_to<Step>(value + load<Input>(x2, i, lanes));
        store<Input>(x, i, value, lanes);
      }
      value.store(sum + i);
      squares = squares + value * value;
    });
    total += sum_lanes(squares);
  }
  if (kAdds && std::isnan(total)) store_row<Input>(x, sum, count);  // again, with quiet NaNs
  const bool squares_fit = std::isfinite(total) && total >= count * 0x1p-120;
  return squares_fit ? total : sum_squares_in_float64(sum, count);
}

LOOP void scale_in_float64(float* values, int64_t count, double factor) {
  for (int64_t i = 0; i < count; i += kLanes) {
    narrow(load_doubles(values + i) * factor).store(values + i);
  }
}

struct Quantizer {
  const float *gamma, *beta, *scales, *zero_points;
  bool divide;
};

// The rows of x1 and x2 that the next first pass will read.
struct Upcoming {
  const char *x1, *x2;
  int64_t element_size;
};

template <class Output, class Step, bool kNormalises>
LOOP void finish_row(const float* sum, float rstd, const Quantizer quantizer, char* y,
                     int64_t count, const Upcoming next) {
  for_each_vector({0, count}, [&](int64_t i, auto lanes) {
    prefetch(next.x1, i * next.element_size);
    prefetch(next.x2, i * next.element_size);
    F32 value = F32::load(sum + i);
    if constexpr (kNormalises) {
      value = round_to<Step>(round_to<Step>(value * rstd) * F32::load(quantizer.gamma + i));
      if (quantizer.beta) value = round_to<Step>(value + F32::load(quantizer.beta + i));
    }
    if constexpr (Output::kSize > 1) {
      store<Output>(y, i, with_quiet_nans(value), lanes);
    } else {
      const F32 scale = F32::load(quantizer.scales + i);
      value = quantizer.divide ? value / scale : value * scale;
      // A missing zero point is added too: that turns -0 into 0.
      const F32 zero_point = quantizer.zero_points ? F32::load(quantizer.zero_points + i) : 0.0f;
      store<Output>(y, i, value + zero_point, lanes);
    }
  });
}

struct RowLoops {
  decltype(&add_row<Float32, Float32, true>) add = nullptr;
  decltype(&finish_row<Int8, Float32, true>) finish = nullptr;

  explicit RowLoops(const Plan& plan) {
    with_format<Float16, BFloat16, Float32>(plan.operands[Plan::kX1]->type, [&](auto input) {
      using Input = decltype(input);
      plan.stepwise ? choose<Input, Input>(plan) : choose<Input, Float32>(plan);
    });
  }

  // Intermediate values are rounded to Step.
  template <class Input, class Step>
  void choose(const Plan& plan) {
    add = plan.operands[Plan::kX2] ? add_row<Input, Step, true> : add_row<Input, Float32, false>;
    finish = finish_row<Input, Float32, true>;
    with_format<Int8, HiFloat8<true>, Float8E5M2, Float8E4M3FN>(
        plan.operands[Plan::kY1]->type, [&](auto output) {
          using Output = decltype(output);
          finish = plan.operands[Plan::kGamma] ? finish_row<Output, Step, true>
                                               : finish_row<Output, Float32, false>;
        });
  }
};

// A segment of gamma, beta, a scale or a zero point, as float32.
class Parameter {
 public:
  Parameter(const Plan& plan, const Addresses& addresses, Plan::Operand operand, int64_t width)
      : matrix_(plan.operands[operand]), values_(matrix_ ? width : 0) {
    if (matrix_) tile_.emplace(*matrix_, addresses[operand], 1, width);
  }

  // Null if the operand is absent.
  const float* values(Range columns) {
    if (matrix_ && columns.begin != first_column_) {
      first_column_ = columns.begin;
      tile_->read({0, 1}, columns);
      with_format<Float16, BFloat16, Float32, Int32>(matrix_->type, [&](auto format) {
        load_row<decltype(format)>(tile_->row(0), values_.data(), columns.size());
      });
    }
    return values_.data();
  }

  bool has_zero(Range columns) {
    const float* all = values(columns);
    int zeros = 0;
    for (int64_t i = 0; all && i < columns.size(); ++i) zeros |= all[i] == 0;
    return zeros;
  }

 private:
  const std::optional<Matrix>& matrix_;
  std::optional<Tile> tile_;
  Buffer<float> values_;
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
        sum_(segment),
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

  void refuse_zero_scales(Range columns) {
    for (const int i : {0, 1}) {
      if (scales_[i].has_zero(columns)) throw Refusal(plan_.zero_scale_messages[i]);
    }
  }

  // Finds each row's sum of squares over `columns`, and writes no output.
  void measure(Range rows, Range columns, double* totals) {
    read(rows, columns);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      totals[row - rows.begin] =
          loops_.add(x1_.row(row), x2().row(row), discarded_x_.data(), sum_.data(), columns.size());
    }
  }

  // `totals` holds the whole rows' sums of squares, or is null if `columns` is the whole row.
  void produce(Range rows, Range columns, const double* totals) {
    read(rows, columns);
    if (x_) x_->place(rows, columns);
    const int outputs = y_[1] ? 2 : 1;
    Quantizer quantizers[2];
    for (int i = 0; i < outputs; ++i) {
      y_[i]->place(rows, columns);
      quantizers[i] = {gamma_.values(columns), beta_.values(columns), scales_[i].values(columns),
                       zero_points_[i].values(columns), plan_.divide};
    }
    const int64_t count = columns.size(), element_size = size_of(plan_.operands[Plan::kX1]->type);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      char* x = x_ ? x_->row(row) : nullptr;
      const double total = loops_.add(x1_.row(row), x2().row(row), x, sum_.data(), count);
      const float rstd =
          normalising_factor(totals ? totals[row - rows.begin] : total, row, columns);
      const int64_t next = std::min(row + 1, rows.end - 1);
      for (int i = 0; i < outputs; ++i) {
        loops_.finish(sum_.data(), rstd, quantizers[i], y_[i]->row(row), count,
                      {x1_.row(next), x2().row(next), element_size});
      }
    }
    if (x_) x_->write();
    for (int i = 0; i < outputs; ++i) y_[i]->write();
  }

 private:
  int64_t width() const { return plan_.operands[Plan::kX1]->columns.count(); }

  // Without x2, x1 stands in and is never added.
  const Tile& x2() const { return x2_ ? *x2_ : x1_; }

  void read(Range rows, Range columns) {
    x1_.read(rows, columns);
    if (x2_) x2_->read(rows, columns);
  }

  // A factor that float32 cannot hold is applied here, which leaves 1.
  float normalising_factor(double sum_of_squares, int64_t row, Range columns) {
    if (!plan_.operands[Plan::kGamma]) return 1;
    const double rstd = 1 / std::sqrt(sum_of_squares / width() + plan_.epsilon);
    if (columns.begin == 0) write_rstd(plan_, rstd_, row, rstd);
    if (rstd > 0x1p-120 && rstd < 0x1p120) return static_cast<float>(rstd);
    scale_in_float64(sum_.data(), columns.size(), rstd);
    return 1;
  }

  const Plan& plan_;
  RowLoops loops_;
  Parameter gamma_, beta_, scales_[2], zero_points_[2];
  Tile x1_;
  std::optional<Tile> x2_, x_, y_[2];
  char* rstd_;
  Buffer<float> sum_;
  Buffer<char> discarded_x_;
};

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

  for (int64_t first = 0; plan.divide && first < columns.end; first += segment) {
    team.leader().refuse_zero_scales(columns.piece(first, segment));
  }
  if (segmented) return run_in_segments(team, rows, columns, tile_rows);
  team.split(rows, [&](Worker& worker, Range share) {
    for (int64_t first = share.begin; first < share.end; first += tile_rows) {
      worker.produce(share.piece(first, tile_rows), columns, nullptr);
    }
  });
}

}  // namespace foothill
