#pragma once

#include <optional>
#include <vector>

#include "layout.h"

namespace foothill {

// y = function(a, b), in float32. Each operand is a single row, and y may be exactly a or b.
struct ElementwisePlan {
  enum Operand { kA, kB, kY };
  enum class Function {
    copy,      // a; between equal types, its very bits
    add,       // a + factor * b
    multiply,  // a * b
    divide,    // a / b
    scale,     // a * factor
    silu,
    sine,
    cosine,
  };

  std::vector<std::optional<Matrix>> operands;  // by Operand
  Function function;
  double factor;
};

}  // namespace foothill
