// The two passes over a row of AddRmsNormQuant. The first adds, writes x and keeps the float32 sum
// in cache. The second normalises and quantises from there.
#pragma once

#include <cmath>

#include "kernels/add_rms_norm_quant.h"
#include "simd/formats8.h"
#include "tile.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

// Both passes take two vectors a step, which is a cache line of a 16-bit type.
constexpr int64_t kPair = 2 * kLanes;
constexpr int64_t kReadAheadBytes = 1024, kWriteAheadBytes = 256;

// Rows of float32 sums, each padded with zeros to a whole vector.
struct Sums {
  float* values;
  int64_t width;

  float* row(int64_t index) const { return values + index * round_up(width, kLanes); }
};

// Each lists the starts of a tile's rows.
struct Addends {
  char *const *x1, *const *x2, *const *x;
  Lookahead x1_ahead, x2_ahead;
};

struct Quantizer {
  const float *gamma, *beta, *scales, *zero_points;
  bool divide;
  char* const* y;
};

// Intermediate values are rounded to Step. A pair is stored one step after it is divided: a
// processor has too little room for instructions that wait so long.
template <class Output, class Step, bool kNormalises>
class SecondPass {
 public:
  INLINE SecondPass(const Quantizer& quantizer, int64_t row, const float* sum, float rstd)
      : quantizer_(quantizer), sum_(sum), rstd_(rstd), y_(quantizer.y[row]) {}

  INLINE void take_pair(int64_t i) {
    prefetch(y_, i * Output::kSize + kWriteAheadBytes);
    store_pair_before(i);
    pending_[0] = scaled(i);
    pending_[1] = scaled(i + kLanes);
  }

  INLINE void take_rest(Range columns) {
    store_pair_before(columns.begin);
    for_each_vector_of_few(columns, [&](int64_t i, int64_t lanes) {
      store<Output>(y_, i, shifted(scaled(i), i), lanes);
    });
  }

 private:
  static constexpr bool kQuantises = Output::kSize == 1 || std::is_same_v<Output, Int32>;

  INLINE F32 scaled(int64_t i) const {
    F32 value = F32::load(sum_ + i);
    if constexpr (kNormalises) {
      value = round_to<Step>(round_to<Step>(value * rstd_) * F32::load(quantizer_.gamma + i));
      if (quantizer_.beta) value = round_to<Step>(value + F32::load(quantizer_.beta + i));
    }
    if constexpr (!kQuantises) return with_quiet_nans(value);
    const F32 scale = F32::load(quantizer_.scales + i);
    return quantizer_.divide ? value / scale : value * scale;
  }

  // A missing zero point is added too: that turns -0 into 0.
  INLINE F32 shifted(const F32& value, int64_t i) const {
    if constexpr (!kQuantises) return value;
    return value + (quantizer_.zero_points ? F32::load(quantizer_.zero_points + i) : 0.0f);
  }

  INLINE void store_pair_before(int64_t end) const {
    if (end == 0) return;
    const int64_t i = end - kPair;
    store_pair<Output>(y_, i, shifted(pending_[0], i), shifted(pending_[1], i + kLanes));
  }

  const Quantizer quantizer_;  // a copy, which stores cannot change, stays in registers
  const float* sum_;
  F32 rstd_, pending_[2] = {0.0f, 0.0f};
  char* y_;
};

struct NoSecondPass {
  void take_pair(int64_t) {}
  void take_rest(Range) {}
};

LOOP inline double sum_squares_in_float64(const float* values, int64_t count) {
  F64 total = 0.0;
  for (int64_t i = 0; i < count; i += kLanes) total = add_square(total, load_doubles(values + i));
  return sum_lanes(total);
}

LOOP inline void scale_in_float64(float* values, int64_t count, double factor) {
  for (int64_t i = 0; i < count; i += kLanes) {
    narrow(load_doubles(values + i) * factor).store(values + i);
  }
}

// Returns the sum of the squares. `earlier` takes each part of `sum` before that is replaced.
template <class Input, class Step, bool kAdds, class Pass>
INLINE double first_pass(const Addends& rows, int64_t row, float* sum, int64_t width,
                         Pass earlier) {
  // Squares are summed in float32 over this many columns, and from there on in float64.
  constexpr int64_t kBlock = 512, kSize = Input::kSize;
  const char *x1 = rows.x1[row], *x2 = kAdds ? rows.x2[row] : nullptr;
  char* x = kAdds ? rows.x[row] : nullptr;
  double total = 0;
  for (int64_t i = 0; i < width;) {
    const int64_t end = std::min(i + kBlock, width);
    const int64_t x1_lead = rows.x1_ahead.at(i * kSize), x2_lead = rows.x2_ahead.at(i * kSize);
    F32 squares = 0.0f;
    const auto add = [&](int64_t j, auto lanes) {
      F32 value = load<Input>(x1, j, lanes);
      if constexpr (kAdds) value = round_to<Step>(value + load<Input>(x2, j, lanes));
      value.store(sum + j);
      squares = squares + value * value;
      return value;
    };
    const auto fetch_ahead = [&](int64_t byte) {
      prefetch(x1, byte + x1_lead);
      if constexpr (kAdds) prefetch(x2, byte + x2_lead), prefetch(x, byte + kWriteAheadBytes);
    };
    for (; i + kPair <= end; i += kPair) {
      for (int64_t byte = 0; byte < kPair * kSize; byte += kCacheLine)
        fetch_ahead(i * kSize + byte);
      earlier.take_pair(i);
      const F32 first = add(i, AllLanes{}), second = add(i + kLanes, AllLanes{});
      if constexpr (kAdds) store_pair<Input>(x, i, first, second);
    }
    if (end == width) {
      earlier.take_rest({i, end});
      for_each_vector_of_few({i, end}, [&](int64_t j, int64_t lanes) {
        fetch_ahead(j * kSize);
        const F32 value = add(j, lanes);
        if constexpr (kAdds) store<Input>(x, j, value, lanes);
      });
      i = end;
    }
    total += sum_lanes(squares);
  }
  if (total >= width * 0x1p-120 && total < INFINITY) return total;
  if (kAdds && std::isnan(total)) store_row<Input>(x, sum, width);  // again, with quiet NaNs
  return sum_squares_in_float64(sum, width);
}

template <class Input, class Step, bool kAdds>
LOOP void add_rows(const Addends& given, Range rows, Sums sums, double* totals) {
  const Addends addends = given;
  for (int64_t i = 0; i < rows.size(); ++i) {
    totals[i] = first_pass<Input, Step, kAdds>(addends, rows.begin + i, sums.row(i), sums.width,
                                               NoSecondPass{});
  }
}

template <class Output, class Step, bool kNormalises>
LOOP void finish_rows(const Quantizer& given, Range rows, Sums sums, const float* rstds) {
  const Quantizer quantizer = given;
  for (int64_t i = 0; i < rows.size(); ++i) {
    SecondPass<Output, Step, kNormalises> pass(quantizer, rows.begin + i, sums.row(i), rstds[i]);
    int64_t column = 0;
    for (; column + kPair <= sums.width; column += kPair) pass.take_pair(column);
    pass.take_rest({column, sums.width});
  }
}

// A row's second pass within the next row's first, so that memory never waits for arithmetic.
template <class Input, class Output>
LOOP double finish_and_add_next(const Quantizer& quantizer, const Addends& addends, int64_t row,
                                Sums sums, float rstd) {
  const SecondPass<Output, Float32, true> pass(quantizer, row, sums.values, rstd);
  return first_pass<Input, Float32, true>(addends, row + 1, sums.values, sums.width, pass);
}

// The loops for a plan's types and steps.
struct RowLoops {
  using Plan = AddRmsNormQuantPlan;

  decltype(&add_rows<Float32, Float32, true>) add = nullptr;
  decltype(&finish_rows<Int8, Float32, true>) finish = nullptr;
  decltype(&finish_and_add_next<Float32, Int8>) finish_and_add = nullptr;  // for the usual plans

  explicit RowLoops(const Plan& plan) {
    with_format<Float16, BFloat16, Float32>(plan.operands[Plan::kX1]->type, [&](auto input) {
      using Input = decltype(input);
      plan.stepwise ? choose<Input, Input>(plan) : choose<Input, Float32>(plan);
    });
  }

  template <class Input, class Step>
  void choose(const Plan& plan) {
    const bool adds = plan.operands[Plan::kX2].has_value();
    const bool normalises = plan.operands[Plan::kGamma].has_value();
    add = adds ? add_rows<Input, Step, true> : add_rows<Input, Float32, false>;
    finish = finish_rows<Input, Float32, true>;
    with_format<Int8, HiFloat8<true>, Float8E5M2, Float8E4M3FN>(
        plan.operands[Plan::kY1]->type, [&](auto output) {
          using Output = decltype(output);
          finish =
              normalises ? finish_rows<Output, Step, true> : finish_rows<Output, Float32, false>;
          // The baseline is bound by its arithmetic, and would only take longer to compile.
          if constexpr (std::is_same_v<Step, Float32> && kIsa != Isa::baseline) {
            if (adds && normalises) finish_and_add = finish_and_add_next<Input, Output>;
          }
        });
    // Only quantisation on its own gives these types, so they need no normalising loops.
    with_format<UInt8, Int32>(plan.operands[Plan::kY1]->type, [&](auto output) {
      finish = finish_rows<decltype(output), Float32, false>;
    });
  }
};

}  // namespace FOOTHILL_ISA
}  // namespace foothill
