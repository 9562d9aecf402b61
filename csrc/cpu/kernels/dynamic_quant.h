#pragma once

#include <optional>
#include <vector>

#include "layout.h"

namespace foothill {

// The add and the normalisation drop out together, with x2, gamma and x.
struct DynamicQuantPlan {
  enum Operand { kX1, kX2, kGamma, kBeta, kSmoothScales, kY, kScales, kX };

  // By Operand. A parameter is a single row, and the scales are a single column.
  std::vector<std::optional<Matrix>> operands;
  double epsilon;
  double largest_code;
};

}  // namespace foothill
