#pragma once

#include "layout.h"

namespace foothill {

// Two single rows, one of them HiFloat8.
struct HiFloat8Plan {
  Matrix from, to;
};

}  // namespace foothill
