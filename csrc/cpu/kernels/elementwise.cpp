// The small steps between a model's products: sums, gates, conversions and copies.
#include "kernels/elementwise.h"

#include <cmath>

#include "float_rows.h"
#include "simd/silu.h"
#include "threads.h"

namespace foothill {
namespace {

using Plan = ElementwisePlan;

constexpr int64_t kSegment = 2048;  // elements at a time, so that they stay in the first cache

// Rounding float64's result gives the same float32 on every processor, or very nearly.
void apply_in_float64(double (*function)(double), float* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(function(values[i]));
}

class Arithmetic {
 public:
  Arithmetic(const Plan& plan, const Addresses& addresses) : plan_(plan), addresses_(addresses) {
    for (size_t i = 0; i < plan.operands.size(); ++i) {
      if (const auto& matrix = plan.operands[i]) {
        operands_[i].emplace(matrix->type, matrix->columns, kSegment);
      }
    }
  }

  LOOP void run(Range range) {
    alignas(kCacheLine) float as[kSegment], bs[kSegment];
    operands_[Plan::kA]->read(addresses_[Plan::kA], range, as);
    if (operands_[Plan::kB]) operands_[Plan::kB]->read(addresses_[Plan::kB], range, bs);
    const F32 factor = static_cast<float>(plan_.factor);
    const auto b = [&](int64_t i) { return F32::load(bs + i); };
    const auto apply = [&](auto function) {
      for (int64_t i = 0; i < range.size(); i += kLanes)
        function(F32::load(as + i), i).store(as + i);
    };
    switch (plan_.function) {
      case Plan::Function::copy: break;
      case Plan::Function::add: apply([&](F32 a, int64_t i) { return a + factor * b(i); }); break;
      case Plan::Function::multiply: apply([&](F32 a, int64_t i) { return a * b(i); }); break;
      case Plan::Function::divide: apply([&](F32 a, int64_t i) { return a / b(i); }); break;
      case Plan::Function::scale: apply([&](F32 a, int64_t) { return a * factor; }); break;
      case Plan::Function::silu: apply([&](F32 a, int64_t) { return silu(a); }); break;
      case Plan::Function::sine: apply_in_float64(std::sin, as, range.size()); break;
      case Plan::Function::cosine: apply_in_float64(std::cos, as, range.size()); break;
    }
    operands_[Plan::kY]->write(addresses_[Plan::kY], range, as);
  }

 private:
  const Plan& plan_;
  const Addresses& addresses_;
  std::optional<FloatRows> operands_[Plan::kY + 1];
};

class Copy {
 public:
  Copy(const Plan& plan, const Addresses& addresses) : plan_(plan), addresses_(addresses) {}

  void run(Range range) {
    alignas(kCacheLine) char staged[kSegment * sizeof(double)];
    const Matrix &a = *plan_.operands[Plan::kA], &y = *plan_.operands[Plan::kY];
    gather(a.type, a.columns, range, addresses_[Plan::kA], staged);
    scatter(y.type, y.columns, range, addresses_[Plan::kY], staged);
  }

 private:
  const Plan& plan_;
  const Addresses& addresses_;
};

template <class Worker>
void run_in_segments(const Plan& plan, const Addresses& addresses) {
  const int64_t count = plan.operands[Plan::kY]->columns.count();
  const int64_t segments = ceil_div(count, kSegment);
  Team<Worker> team(threads_for(segments, 4.0 * count), plan, addresses);
  team.split({0, segments}, [&](Worker& worker, Range share) {
    for (int64_t segment = share.begin; segment < share.end; ++segment) {
      worker.run(Range{0, count}.piece(segment * kSegment, kSegment));
    }
  });
}

}  // namespace

template <>
void run_kernel<kIsa>(const Plan& plan, const Addresses& addresses) {
  const bool keeps_bits = plan.function == Plan::Function::copy &&
                          plan.operands[Plan::kA]->type == plan.operands[Plan::kY]->type;
  keeps_bits ? run_in_segments<Copy>(plan, addresses)
             : run_in_segments<Arithmetic>(plan, addresses);
}

}  // namespace foothill
