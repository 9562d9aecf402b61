#pragma once

#include "layout.h"

namespace foothill {

// gamma and its gradient are single rows, and rstd is a single column.
struct RmsNormBackwardPlan {
  Matrix grad_y, x, gamma, rstd, grad_x, grad_gamma;
};

}  // namespace foothill
