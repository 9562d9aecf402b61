// A norm's way out for a row whose squares, or whose rstd, float32 cannot hold.
#pragma once

#include "kernels/row_loops.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

struct Bounds {
  double low, high;

  INLINE bool hold(double value) const { return (value > low) & (value < high); }
};

// Outside these, a row's squares are summed again in float64.
inline Bounds usual_totals(int64_t width) { return {width * 0x1p-120, INFINITY}; }

// Outside these, a row is scaled in float64.
constexpr Bounds kUsualRstds{0x1p-120, 0x1p120};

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

}  // namespace FOOTHILL_ISA
}  // namespace foothill
