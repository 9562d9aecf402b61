// Quantises each row by a scale of its own. Plainly written:
//
//   for each column:  t[j] = x[j] * smooth_scales[j];  largest = max(largest, abs(t[j]));
//   scale = largest / largest_code;
//   for each column:  y[j] = t[j] / scale;
//
// With a norm, row_loops.h first adds the row, and x[j] above is sum[j] * rstd * gamma[j] +
// beta[j].
//
// The loops here depart from that in three ways:
// - A row stays in cache after its first pass, so the later passes fetch the next row.
// - Where t is x itself, it is not stored, and is measured in its own type.
// - Unless the scale is extreme, a Divisor does the division, and int8 needs no clamping.
#include "kernels/dynamic_quant.h"

#include "kernels/row_parameter.h"
#include "kernels/row_statistics.h"
#include "rows.h"
#include "simd/divisor.h"
#include "threads.h"

namespace foothill {
namespace {

using Plan = DynamicQuantPlan;

// bits(column, lanes) gives a vector of floats, or of their bit patterns. Their magnitudes are
// compared as integers, among which a NaN is the largest of all.
template <class Integer, class F>
INLINE Integer largest_magnitude(int64_t width, F bits) {
  using Integers = Vec<Integer>;
  const auto magnitudes = [&](int64_t j, auto lanes) {
    return bits(j, lanes).template as<Integer>() & std::numeric_limits<Integer>::max();
  };
  Integers largest = 0;
  int64_t j = 0;
  for (; j + 4 * kLanes <= width; j += 4 * kLanes) {
    const auto pair = [&](int64_t first) {
      return max(magnitudes(first, AllLanes{}), magnitudes(first + kLanes, AllLanes{}));
    };
    largest = max(largest, max(pair(j), pair(j + 2 * kLanes)));
  }
  for_each_vector_of_few({j, width}, [&](int64_t first, int64_t lanes) {
    largest = max(largest, magnitudes(first, lanes));
  });
  Integer lanes[kLanes], top = 0;
  largest.store(lanes);
  for (const Integer lane : lanes) top = std::max(top, lane);
  return top;
}

// Only the largest element is converted to float32.
template <class Input>
LOOP float measure(const char* x, int64_t width) {
  using Integer = std::conditional_t<Input::kSize == 2, int16_t, int32_t>;
  const Integer top = largest_magnitude<Integer>(width, [&](int64_t j, auto lanes) {
    return load<Plain<Integer, Input::kType>>(x, j, lanes);
  });
  char copies[kLanes * Input::kSize];
  Vec<Integer>(top).store(copies);
  return Input::load(copies).parts[0][0];
}

// Stores values(column, lanes), and returns their largest magnitude.
template <class F>
INLINE float store_and_measure(float* row, int64_t width, F values) {
  return bit_cast<float>(largest_magnitude<int32_t>(width, [&](int64_t j, auto lanes) {
    const F32 value = values(j, lanes);
    value.store(row + j);
    return value;
  }));
}

template <class Input>
LOOP float smooth_and_measure(const char* x, float* row, int64_t width,
                              const float* smooth_scales) {
  return store_and_measure(row, width, [&](int64_t j, auto lanes) {
    return load<Input>(x, j, lanes) * F32::load(smooth_scales + j);
  });
}

struct Norm {
  const float *gamma, *beta;
  float rstd;
};

template <class Input>
LOOP float normalise_and_measure(const Norm norm, float* row, int64_t width,
                                 const float* smooth_scales, const RowReader<Input> later) {
  const auto normalised = [&](int64_t j, auto) {
    later.fetch_ahead(j);
    return F32::load(row + j) * norm.rstd * F32::load(norm.gamma + j);
  };
  if (!norm.beta && !smooth_scales) return store_and_measure(row, width, normalised);
  return store_and_measure(row, width, [&](int64_t j, auto lanes) {
    F32 value = normalised(j, lanes);
    if (norm.beta) value = value + F32::load(norm.beta + j);
    return smooth_scales ? value * F32::load(smooth_scales + j) : value;
  });
}

// `source` holds t, and `divisor` is a Divisor or a float. `later` serves only to prefetch.
template <class Source, class Output, class Input, class Number>
LOOP void quantise(const void* source, int64_t width, const Number divisor, char* y, bool streams,
                   const RowReader<Input> later) {
  fill_rows<Output>({y}, width, streams, [&](int64_t j, auto lanes) {
    later.fetch_ahead(j);
    return std::array{load<Source>(static_cast<const char*>(source), j, lanes) / divisor};
  });
}

class Worker {
 public:
  Worker(const Plan& plan, const Addresses& addresses, int64_t tile_rows)
      : plan_(plan),
        width_(plan.operands[Plan::kX1]->columns.count()),
        gamma_(parameter(addresses, Plan::kGamma)),
        beta_(parameter(addresses, Plan::kBeta)),
        smooth_scales_(parameter(addresses, Plan::kSmoothScales)),
        x1_(*plan.operands[Plan::kX1], addresses[Plan::kX1], tile_rows, width_),
        y_(*plan.operands[Plan::kY], addresses[Plan::kY], tile_rows, width_),
        scales_(*plan.operands[Plan::kScales], addresses[Plan::kScales], tile_rows, 1),
        is_in_place_(addresses[Plan::kX] == addresses[Plan::kX1] ||
                     addresses[Plan::kX] == addresses[Plan::kX2]),
        row_(width_),
        squares_(plan.operands[Plan::kX2] ? ceil_div(width_, kBlock) : 0) {
    if (!plan.operands[Plan::kX2]) return;
    x2_.emplace(*plan.operands[Plan::kX2], addresses[Plan::kX2], tile_rows, width_);
    x_.emplace(*plan.operands[Plan::kX], addresses[Plan::kX], tile_rows, width_);
  }

  template <class Input, class Output>
  void run(Range rows, bool streams) {
    const Range columns{0, width_};
    x1_.read(rows, columns);
    if (x2_) x2_->read(rows, columns), x_->place(rows, columns);
    y_.place(rows, columns);
    scales_.place(rows, {0, 1});
    const Lookahead ahead = a_row_ahead(*plan_.operands[Plan::kX1]);
    const float* smooth_scales = smooth_scales_.values(columns);
    float* row = row_.data();
    const bool stores_t = x2_ || smooth_scales;
    for (int64_t i = 0; i < rows.size(); ++i) {
      const char* x1 = x1_.starts()[i];
      const float largest = [&] {
        if (x2_) return add_and_normalise<Input>(i, smooth_scales, streams);
        if (smooth_scales) return smooth_and_measure<Input>(x1, row, width_, smooth_scales);
        return measure<Input>(x1, width_);
      }();
      const float scale = largest / static_cast<float>(plan_.largest_code);
      store_float(scales_.starts()[i], scale);

      const float divisor = scale == 0 ? 1 : scale;
      const RowReader<Input> later(x1, ahead);
      char* y = y_.starts()[i];
      if (!Divisor::supports(divisor)) {
        if (!stores_t) load_row<Input>(x1, row, width_);
        quantise<Float32, Output>(row, width_, divisor, y, streams, later);
      } else if (stores_t) {
        quantise<Float32, InRange<Output>>(row, width_, Divisor(divisor), y, streams, later);
      } else {
        quantise<Input, InRange<Output>>(x1, width_, Divisor(divisor), y, streams, later);
      }
    }
    if (x_) x_->write();
    y_.write();
  }

 private:
  RowParameter parameter(const Addresses& addresses, Plan::Operand operand) const {
    const std::optional<Matrix>& matrix = plan_.operands[operand];
    const int64_t rows = plan_.operands[Plan::kX1]->rows.count();
    return {matrix ? &*matrix : nullptr, addresses[operand], rows, width_};
  }

  template <class Input>
  float add_and_normalise(int64_t i, const float* smooth_scales, bool streams) {
    const Matrix& x2 = *plan_.operands[Plan::kX2];
    const Lookahead near(x2, 0);
    const Sums sums{row_.data(), squares_.data(), width_};
    add_rows<Input, Float32, true>(
        {x1_.starts(), x2_->starts(), x_->starts(), near, near, streams && !is_in_place_},
        {i, i + 1}, sums);
    double total = 0;
    for (int64_t block = 0; block < sums.blocks(); ++block) total += sum_lanes(sums.squares[block]);
    if (!usual_totals(width_).hold(total)) {
      if (std::isnan(total)) store_row<Input>(x_->starts()[i], row_.data(), width_);  // quiet NaNs
      total = sum_squares_in_float64(row_.data(), width_);
    }
    double rstd = 1 / std::sqrt(total / width_ + plan_.epsilon);
    if (!kUsualRstds.hold(rstd)) scale_in_float64(row_.data(), width_, std::exchange(rstd, 1));
    const Norm norm{gamma_.values({0, width_}), beta_.values({0, width_}),
                    static_cast<float>(rstd)};
    return normalise_and_measure<Input>(norm, row_.data(), width_, smooth_scales,
                                        {x2_->starts()[i], a_row_ahead(x2)});
  }

  const Plan& plan_;
  int64_t width_;
  RowParameter gamma_, beta_, smooth_scales_;
  Tile x1_, y_, scales_;
  std::optional<Tile> x2_, x_;
  bool is_in_place_;
  Buffer<float> row_;
  Buffer<F32> squares_;
};

}  // namespace

template <>
void run_kernel<kIsa>(const Plan& plan, const Addresses& addresses) {
  const Matrix& x1 = *plan.operands[Plan::kX1];
  const int64_t height = x1.rows.count(), width = x1.columns.count();
  if (height == 0 || width == 0) {
    const Axes& scales = plan.operands[Plan::kScales]->rows;
    for (int64_t i = 0; i < height; ++i)
      store_float(addresses[Plan::kScales] + scales.offset(i), 0);
    return;
  }
  void (Worker::*run)(Range, bool) = nullptr;
  with_float_format(x1.type, [&](auto input) {
    with_format<Int8, HiFloat8<true>, Float8E5M2, Float8E4M3FN>(
        plan.operands[Plan::kY]->type,
        [&](auto output) { run = &Worker::run<decltype(input), decltype(output)>; });
  });
  int64_t tile_rows = height;
  for (const Plan::Operand operand : {Plan::kX1, Plan::kX2, Plan::kX, Plan::kY}) {
    const std::optional<Matrix>& matrix = plan.operands[operand];
    if (matrix) tile_rows = std::min(tile_rows, Tile::rows_for(*matrix, width));
  }
  const double elements = static_cast<double>(height) * width;
  const double written = elements * (1 + (plan.operands[Plan::kX] ? size_of(x1.type) : 0));
  Team<Worker> team(threads_for(height, 2 * written + elements), plan, addresses, tile_rows);
  team.split({0, height}, [&](Worker& worker, Range share) {
    with_faster_stores(share, height, written, width, [&](Range piece, bool streams) {
      for (int64_t first = piece.begin; first < piece.end; first += tile_rows) {
        (worker.*run)(piece.piece(first, tile_rows), streams);
      }
    });
  });
}

}  // namespace foothill
