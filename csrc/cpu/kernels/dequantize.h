#pragma once

#include <optional>
#include <vector>

#include "layout.h"

namespace foothill {

// y = x * scale * row_scale + bias, in float32 and in that order.
struct DequantizePlan {
  enum Operand { kX, kScale, kRowScale, kBias, kY };

  // By Operand, each broadcast to the shape of y. The middle three are optional.
  std::vector<std::optional<Matrix>> operands;
};

}  // namespace foothill
