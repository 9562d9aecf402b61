#pragma once

#include "layout.h"

namespace foothill {

// x and grad_x have twice as many rows as the others: first all of a, and then all of b.
struct SwigluPlan {
  Matrix x, y;
};

struct SwigluBackwardPlan {
  Matrix grad_y, x, grad_x;
};

}  // namespace foothill
