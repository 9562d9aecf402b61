#pragma once

#include "layout.h"

namespace foothill {

// Copies row i of `rows` to row indices[i] of `table`, or the other way. Operands, in this order.
struct IndexedCopyPlan {
  Matrix table, rows, indices;  // `indices` is a single row
  bool writes_table;
  int64_t lowest_index;  // a negative one is skipped
  bool refuses_repeats;
};

}  // namespace foothill
