#pragma once

#include <vector>

#include "layout.h"

namespace foothill {

// The benchmark's roofline: moves bytes and computes nothing. Reads come before writes.
struct TrafficPlan {
  std::vector<int64_t> read_bytes, written_bytes;
  bool bypass_cache;
};

// The benchmark's yardstick: the C library's memcpy on each thread. Operands: from, to.
struct MemcpyPlan {
  int64_t bytes;
};

}  // namespace foothill
