#pragma once

#include "layout.h"

namespace foothill {

// All four have one shape, and cos and sin one type. The transpose is the gradient for x.
struct RotaryPlan {
  Matrix x, cos, sin, y;
  bool interleaves, transposes;
};

}  // namespace foothill
