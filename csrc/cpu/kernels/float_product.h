#pragma once

#include <optional>
#include <vector>

#include "layout.h"

namespace foothill {

// For each batch, out = x @ (weight * scales), summed in float32. No size may be 0.
struct FloatProductPlan {
  enum Operand {
    kX,       // floats: a row for each (batch, row)
    kWeight,  // transposed: a dense row for each (batch, column). uint8 holds pairs of int4
    kScales,  // only for an integer weight: one row, of (column, group), for all batches
    kOut,     // floats: a row for each (batch, row)
  };

  std::vector<std::optional<Matrix>> operands;  // by Operand
  int64_t batches;
  int64_t group_size;      // how many terms share a scale: a multiple of 32
  bool rounds_to_float16;  // whether a float32 x or weight is rounded first
};

}  // namespace foothill
