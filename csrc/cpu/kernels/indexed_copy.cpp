// Looks rows up in a table, or stores them in one, such as a cache of keys.
#include "kernels/indexed_copy.h"

#include "indices.h"
#include "simd/vec.h"
#include "tile.h"

namespace foothill {

// It runs on one thread, so that where an index repeats, one whole row stays.
template <>
void run_kernel<kIsa>(const IndexedCopyPlan& plan, const Addresses& addresses) {
  std::vector<int64_t> indices(plan.indices.columns.count());
  for (size_t i = 0; i < indices.size(); ++i) {
    indices[i] = checked_index(plan.indices.type, addresses[2] + plan.indices.columns.offset(i),
                               plan.lowest_index, plan.table.rows.count());
  }
  if (plan.refuses_repeats && indices.size() > 1) {
    std::vector<int64_t> sorted = indices;
    std::sort(sorted.begin(), sorted.end());
    if (std::adjacent_find(sorted.begin(), sorted.end()) != sorted.end()) {
      throw Refusal("an index is repeated");
    }
  }
  const Type type = plan.table.type;
  const Range columns{0, plan.table.columns.count()};
  const Buffer<char> staged(columns.size() * size_of(type));
  const auto copy = [&](const Matrix& source, const char* from, const Matrix& target, char* to) {
    if (target.has_dense_rows()) return gather(type, source.columns, columns, from, to);
    gather(type, source.columns, columns, from, staged.data());
    scatter(type, target.columns, columns, to, staged.data());
  };
  for (size_t i = 0; i < indices.size(); ++i) {
    if (indices[i] < 0) continue;
    char* const entry = addresses[0] + plan.table.rows.offset(indices[i]);
    char* const row = addresses[1] + plan.rows.rows.offset(i);
    plan.writes_table ? copy(plan.rows, row, plan.table, entry)
                      : copy(plan.table, entry, plan.rows, row);
  }
}

}  // namespace foothill
