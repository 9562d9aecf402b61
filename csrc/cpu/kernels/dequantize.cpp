// Turns an int8 product's sums into floats.
#include "kernels/dequantize.h"

#include <functional>

#include "float_rows.h"
#include "threads.h"

namespace foothill {
namespace {

constexpr int64_t kSegment = 2048;  // columns at a time, so that they stay in the first cache

class Worker {
 public:
  Worker(const DequantizePlan& plan, const Addresses& addresses)
      : plan_(plan), addresses_(addresses) {
    for (size_t i = 0; i < plan.operands.size(); ++i) {
      if (const auto& matrix = plan.operands[i]) {
        operands_[i].emplace(matrix->type, matrix->columns, kSegment);
      }
    }
  }

  LOOP void run(int64_t row, Range columns) {
    alignas(kCacheLine) float values[kSegment], terms[kSegment];
    const auto start = [&](int i) { return addresses_[i] + plan_.operands[i]->rows.offset(row); };
    const auto apply = [&](int i, auto combine) {
      if (!operands_[i]) return;
      const bool is_constant = plan_.operands[i]->columns.is_broadcast();
      operands_[i]->read(start(i), is_constant ? Range{0, 1} : columns, terms);
      for (int64_t j = 0; j < columns.size(); j += kLanes) {
        const F32 term = is_constant ? F32(terms[0]) : F32::load(terms + j);
        combine(F32::load(values + j), term).store(values + j);
      }
    };
    operands_[DequantizePlan::kX]->read(start(DequantizePlan::kX), columns, values);
    apply(DequantizePlan::kScale, std::multiplies<>{});
    apply(DequantizePlan::kRowScale, std::multiplies<>{});
    apply(DequantizePlan::kBias, std::plus<>{});
    operands_[DequantizePlan::kY]->write(start(DequantizePlan::kY), columns, values);
  }

 private:
  const DequantizePlan& plan_;
  const Addresses& addresses_;
  std::optional<FloatRows> operands_[DequantizePlan::kY + 1];
};

}  // namespace

template <>
void run_kernel<kIsa>(const DequantizePlan& plan, const Addresses& addresses) {
  const Matrix& y = *plan.operands[DequantizePlan::kY];
  const int64_t height = y.rows.count(), width = y.columns.count();
  Team<Worker> team(threads_for(height, 4.0 * height * width), plan, addresses);
  team.split({0, height}, [&](Worker& worker, Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      for (int64_t first = 0; first < width; first += kSegment) {
        worker.run(row, Range{0, width}.piece(first, kSegment));
      }
    }
  });
}

}  // namespace foothill
