#pragma once

#include <optional>
#include <string>
#include <vector>

#include "layout.h"

namespace foothill {

// Steps drop out with their operands: the add with x2 and x, the normalisation with gamma, and the
// quantisation with scales1, which leaves y1 in x1's type. A y1 of uint8 or int32 needs a plan
// without gamma.
struct AddRmsNormQuantPlan {
  enum Operand {
    kX1,
    kX2,
    kGamma,
    kBeta,
    kScales1,
    kZeros1,
    kScales2,
    kZeros2,
    kY1,
    kY2,
    kX,
    kRstd
  };

  // By Operand. A parameter is a single row, broadcast to the normalised width.
  std::vector<std::optional<Matrix>> operands;
  double epsilon;
  bool divide, stepwise;
  // For scales1 and scales2: what to say if it divides and holds a zero.
  std::vector<std::string> zero_scale_messages;
};

}  // namespace foothill
