#pragma once

#include "layout.h"

namespace foothill {

// `out` has a row of one column for each row of `a`.
struct NormPlan {
  Matrix a, out;
};

// The operands are the single row `a`, then `count` rising int64 lengths and float32 results.
struct PrefixNormsPlan {
  Matrix a;
  int64_t count;
};

}  // namespace foothill
