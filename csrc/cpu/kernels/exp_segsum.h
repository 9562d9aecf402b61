#pragma once

#include "layout.h"

namespace foothill {

// The rows of a batch of L x L matrices are the rows of one tall matrix.
struct ExpSegsumPlan {
  Matrix x, out;
};

struct ExpSegsumBackwardPlan {
  Matrix grad_output, output, grad_input;
};

}  // namespace foothill
