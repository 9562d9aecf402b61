#pragma once

#include "layout.h"

namespace foothill {

// (rows, depth) @ (depth, width), as int32. Operands: x, weight, sums. x and sums are contiguous.
struct Int8ProductPlan {
  int64_t rows, depth, width;
  // From one row of the weight to the next, or from one column to the next if it is transposed.
  int64_t weight_stride;
  bool is_transposed;
};

}  // namespace foothill
