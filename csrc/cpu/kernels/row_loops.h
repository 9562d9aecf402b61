// The two passes over a row of AddRmsNormQuant. Plainly written, they are:
//
//   for each column:  sum[j] = x1[j] + x2[j];  x[j] = sum[j];  squares += sum[j] * sum[j];
//   rstd = 1 / sqrt(squares / width + epsilon);
//   for each column:  y[j] = (sum[j] * rstd * gamma[j] + beta[j]) / scales[j] + zero_points[j];
//
// The loops here depart from that in three ways:
// - A row's second pass runs inside a later row's first, so memory never waits for the division.
// - Each step takes several vectors, so that its codes fill a register and go in one store.
// - Squares are left as a vector for each block of columns. The caller adds up the lanes of many
//   such vectors at once, which narrow rows could not afford one by one.
#pragma once

#include <cmath>

#include "kernels/add_rms_norm_quant.h"
#include "rows.h"
#include "simd/formats8.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

// Squares are summed in float32 over this many columns, and from there on in float64.
constexpr int64_t kBlock = 512;

// What the first pass leaves for the second, for a group of rows.
struct Sums {
  float* values;  // rows of x1 + x2, each padded with zeros to a whole vector
  F32* squares;   // one for each block of each row
  int64_t width;

  int64_t blocks() const { return ceil_div(width, kBlock); }
  float* row(int64_t index) const { return values + index * round_up(width, kLanes); }
};

// Each lists the starts of a tile's rows.
struct Addends {
  char *const *x1, *const *x2, *const *x;
  Lookahead x1_ahead, x2_ahead;
  bool streams;
};

// A value for each column. One that all columns share is held for one step only, with a mask of 0.
struct PerColumn {
  const float* values;
  int64_t mask;

  INLINE const float* at(int64_t column) const { return values + (column & mask); }
};

struct Quantizer {
  const float *gamma, *beta;
  PerColumn scales, zero_points;
  bool divide;
  char* const* y;
  bool streams;
};

// Calls visit(vector, its offset in columns) on each.
template <int kCount, class F>
INLINE void for_each_of(F32 (&vectors)[kCount], F visit) {
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i) visit(vectors[i], i * kLanes);
}

using Step = F32[kVectorsPerStep];

// Intermediate values are rounded to Rounded. A step comes in two halves, so that other work can
// fill the wait for its divisions.
template <class Output, class Rounded, bool kNormalises>
class SecondPass {
 public:
  INLINE SecondPass(const Quantizer& quantizer, int64_t row, const float* sum, float rstd)
      : quantizer_(quantizer), sum_(sum), rstd_(rstd), y_(quantizer.y[row], quantizer.streams) {}

  INLINE void begin_step(int64_t column, Step& values) const { scale(column, values); }

  INLINE void end_step(int64_t column, Step& values) const {
    shift(column, values);
    y_.write(column, values);
  }

  INLINE void take_rest(Range columns) const {
    for_each_vector_of_few(columns, [&](int64_t column, int64_t lanes) {
      F32 values[1];
      scale(column, values);
      shift(column, values);
      store<Output>(y_.row(), column, values[0], lanes);
    });
  }

 private:
  static constexpr bool kQuantises = Output::kSize == 1 || std::is_same_v<Output, Int32>;

  template <int kCount>
  INLINE void scale(int64_t column, F32 (&values)[kCount]) const {
    for_each_of(values, [&](F32& value, int i) {
      value = F32::load(sum_ + column + i);
      if constexpr (kNormalises) {
        const F32 gamma = F32::load(quantizer_.gamma + column + i);
        value = round_to<Rounded>(round_to<Rounded>(value * rstd_) * gamma);
      }
    });
    if constexpr (kQuantises) {
      if (kNormalises && quantizer_.beta) {
        for_each_of(values, [&](F32& value, int i) {
          value = round_to<Rounded>(value + F32::load(quantizer_.beta + column + i));
        });
      }
      const float* scales = quantizer_.scales.at(column);
      if (quantizer_.divide) {
        for_each_of(values, [&](F32& value, int i) { value = value / F32::load(scales + i); });
      } else {
        for_each_of(values, [&](F32& value, int i) { value = value * F32::load(scales + i); });
      }
    }
  }

  // A missing zero point is added too, as 0: that turns -0 into 0.
  template <int kCount>
  INLINE void shift(int64_t column, F32 (&values)[kCount]) const {
    if constexpr (!kQuantises) return quieten_nans(values);
    const float* zero_points = quantizer_.zero_points.at(column);
    for_each_of(values, [&](F32& value, int i) { value = value + F32::load(zero_points + i); });
  }

  const Quantizer& quantizer_;
  const float* sum_;
  F32 rstd_;
  RowWriter<Output> y_;
};

struct NoSecondPass {
  void begin_step(int64_t, Step&) const {}
  void end_step(int64_t, Step&) const {}
  void take_rest(Range) const {}
};

// Fills row `slot` of `sums`. `earlier` takes each part of that row before it is replaced.
template <class Input, class Rounded, bool kAdds, class Pass>
INLINE void first_pass(const Addends& rows, int64_t row, const Sums& sums, int64_t slot,
                       const Pass& earlier) {
  constexpr int64_t kSize = Input::kSize;
  const char *x1 = rows.x1[row], *x2 = kAdds ? rows.x2[row] : nullptr;
  const RowWriter<Input> x(kAdds ? rows.x[row] : nullptr, rows.streams);
  float* sum = sums.row(slot);
  F32* block_squares = sums.squares + slot * sums.blocks();
  for (int64_t column = 0; column < sums.width;) {
    const int64_t end = std::min(column + kBlock, sums.width);
    const int64_t x1_lead = rows.x1_ahead.at(column * kSize);
    const int64_t x2_lead = rows.x2_ahead.at(column * kSize);
    F32 squares = 0.0f;
    const auto add = [&](int64_t j, auto lanes) {
      F32 value = load<Input>(x1, j, lanes);
      if constexpr (kAdds) value = round_to<Rounded>(value + load<Input>(x2, j, lanes));
      value.store(sum + j);
      squares = squares + value * value;
      return value;
    };
    const auto fetch_ahead = [&](int64_t byte) {
      prefetch(x1, byte + x1_lead);
      if constexpr (kAdds) prefetch(x2, byte + x2_lead);
    };
    for (; column + kStepColumns <= end; column += kStepColumns) {
#pragma GCC unroll 4
      for (int64_t byte = 0; byte < kStepColumns * kSize; byte += kCacheLine) {
        fetch_ahead(column * kSize + byte);
      }
      Step quotients, values;
      earlier.begin_step(column, quotients);
      for_each_of(values, [&](F32& value, int i) { value = add(column + i, AllLanes{}); });
      if constexpr (kAdds) x.write(column, values);
      earlier.end_step(column, quotients);
    }
    if (end == sums.width) {
      earlier.take_rest({column, end});
      for_each_vector_of_few({column, end}, [&](int64_t j, int64_t lanes) {
        fetch_ahead(j * kSize);
        const F32 value = add(j, lanes);
        if constexpr (kAdds) store<Input>(x.row(), j, value, lanes);
      });
      column = end;
    }
    *block_squares++ = squares;
  }
}

// The loops take their descriptions by value: a copy, which stores cannot change, stays in
// registers.

template <class Input, class Rounded, bool kAdds>
LOOP void add_rows(const Addends addends, Range rows, const Sums sums) {
  for (int64_t i = 0; i < rows.size(); ++i) {
    first_pass<Input, Rounded, kAdds>(addends, rows.begin + i, sums, i, NoSecondPass{});
  }
}

template <class Output, class Rounded, bool kNormalises>
LOOP void finish_rows(const Quantizer quantizer, Range rows, const Sums sums, const float* rstds) {
  for (int64_t i = 0; i < rows.size(); ++i) {
    SecondPass<Output, Rounded, kNormalises> pass(quantizer, rows.begin + i, sums.row(i), rstds[i]);
    int64_t column = 0;
    for (; column + kStepColumns <= sums.width; column += kStepColumns) {
      Step values;
      pass.begin_step(column, values);
      pass.end_step(column, values);
    }
    pass.take_rest({column, sums.width});
  }
}

// Finishes `rows`, and adds as many of the rows that follow them.
template <class Input, class Output, bool kAdds>
LOOP void finish_and_add_next(const Quantizer quantizer, const Addends addends, Range rows,
                              const Sums sums, const float* rstds) {
  for (int64_t i = 0; i < rows.size(); ++i) {
    SecondPass<Output, Float32, true> pass(quantizer, rows.begin + i, sums.row(i), rstds[i]);
    first_pass<Input, Float32, kAdds>(addends, rows.end + i, sums, i, pass);
  }
}

// The loops for a plan's types and steps.
struct RowLoops {
  using Plan = AddRmsNormQuantPlan;

  decltype(&add_rows<Float32, Float32, true>) add = nullptr;
  decltype(&finish_rows<Int8, Float32, true>) finish = nullptr;
  decltype(&finish_and_add_next<Float32, Int8, true>) finish_and_add = nullptr;  // if it exists
  decltype(&store_row<Float32>) store_x = nullptr;

  explicit RowLoops(const Plan& plan) {
    with_format<Float16, BFloat16, Float32>(plan.operands[Plan::kX1]->type, [&](auto input) {
      using Input = decltype(input);
      plan.stepwise ? choose<Input, Input>(plan) : choose<Input, Float32>(plan);
    });
  }

  template <class Input, class Rounded>
  void choose(const Plan& plan) {
    // The baseline is bound by its arithmetic, and would only take longer to compile.
    constexpr bool kOverlaps = std::is_same_v<Rounded, Float32> && kIsa != Isa::baseline;
    const bool adds = plan.operands[Plan::kX2].has_value();
    const bool normalises = plan.operands[Plan::kGamma].has_value();
    add = adds ? add_rows<Input, Rounded, true> : add_rows<Input, Float32, false>;
    store_x = store_row<Input>;
    if (!plan.operands[Plan::kScales1]) {
      finish = finish_rows<Input, Float32, true>;
      if constexpr (kOverlaps) {
        if (!adds) finish_and_add = finish_and_add_next<Input, Input, false>;
      }
      return;
    }
    with_format<Int8, HiFloat8<true>, Float8E5M2, Float8E4M3FN>(
        plan.operands[Plan::kY1]->type, [&](auto output) {
          using Output = decltype(output);
          finish =
              normalises ? finish_rows<Output, Rounded, true> : finish_rows<Output, Float32, false>;
          if constexpr (kOverlaps) {
            if (adds && normalises) finish_and_add = finish_and_add_next<Input, Output, true>;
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
