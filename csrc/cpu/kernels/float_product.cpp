// The product of a few rows of floats and a transposed weight, as in decoding. Memory is the limit,
// so the weight is read once, as it lies. Each thread takes some panels of its columns.
#include "kernels/float_product.h"

#include "float_rows.h"
#include "kernels/float_product_digits.h"
#include "threads.h"

namespace foothill {
namespace {

using namespace float_product;
using Plan = FloatProductPlan;

// So many rows of x share one pass over the weight.
constexpr int64_t kRowsPerPass = 32;

template <class Weights>
class Worker {
 public:
  Worker(const Plan& plan, const Addresses& addresses)
      : plan_(plan),
        addresses_(addresses),
        depth_(matrix(Plan::kX).columns.count()),
        width_(matrix(Plan::kOut).columns.count()),
        height_(matrix(Plan::kOut).rows.count() / plan.batches),
        steps_(ceil_div(depth_, kStep)),
        pitch_(steps_ * kStep + kLanes),
        groups_(Weights::kIsScaled ? ceil_div(depth_, plan.group_size) : 0),
        x_rows_(float_rows(Plan::kX, depth_)),
        out_rows_(float_rows(Plan::kOut, kPanelColumns)),
        x_(std::min(height_, kRowsPerPass) * pitch_),
        scales_(kPanelColumns * groups_),
        digits_(takes_digits() ? height_ * steps_ : 0) {
    if (groups_) scale_row_.emplace(float_rows(Plan::kScales, kPanelColumns * groups_));
  }

  // `panels` counts through all of the batches.
  void run(Range panels) {
    const int64_t per_batch = ceil_div(width_, kPanelColumns);
    for (int64_t batch = panels.begin / per_batch; batch * per_batch < panels.end; ++batch) {
      const auto column = [&](int64_t panel) {
        return std::clamp<int64_t>((panel - batch * per_batch) * kPanelColumns, 0, width_);
      };
      const Range rows{batch * height_, (batch + 1) * height_};
      for (int64_t row = rows.begin; row < rows.end; row += kRowsPerPass) {
        pass(rows.piece(row, kRowsPerPass), start(Plan::kWeight, batch * width_),
             {column(panels.begin), column(panels.end)});
      }
    }
  }

 private:
  static constexpr bool kIsInt4 = std::is_same_v<Weights, Int4Weights>;

  // More rows share the widening of a weight, which then costs less than their digits would.
  bool takes_digits() const { return kIsInt4 && height_ < kSums && depth_ % kStep == 0; }

  const Matrix& matrix(Plan::Operand operand) const { return *plan_.operands[operand]; }
  char* start(Plan::Operand operand, int64_t row) const {
    return addresses_[operand] + matrix(operand).rows.offset(row);
  }
  FloatRows float_rows(Plan::Operand operand, int64_t most_columns) const {
    return {matrix(operand).type, matrix(operand).columns, most_columns};
  }

  void pass(Range rows, const char* weight, Range all_columns) {
    char* outs[kRowsPerPass];
    bool has_digits = takes_digits();
    for (int64_t i = 0; i < rows.size(); ++i) {
      read_x(start(Plan::kX, rows.begin + i), x_.data() + i * pitch_);
      has_digits = has_digits && find_digits(i);
      outs[i] = start(Plan::kOut, rows.begin + i);
    }
    for (int64_t first = all_columns.begin; first < all_columns.end; first += kPanelColumns) {
      const Range columns = all_columns.piece(first, kPanelColumns);
      const Panel panel = read_panel(weight, columns);
      const int64_t by_digits = has_digits ? columns.size() / kLanes * kLanes : 0;
      for (int64_t i = 0; by_digits && i < rows.size(); ++i) {
        multiply_digits(digits_.data() + i * steps_, panel, by_digits, results_[i]);
      }
      multiply_widened<Weights>(x_.data(), pitch_, rows.size(), panel, {by_digits, columns.size()},
                                results_);
      for (int64_t i = 0; i < rows.size(); ++i) out_rows_.write(outs[i], columns, results_[i]);
    }
  }

  LOOP void read_x(const char* row, float* x) const {
    const int64_t end = steps_ * kStep;
    F32(0.0f).store(x + end - kLanes);
    x_rows_.read(row, {0, depth_}, x);
    if (plan_.rounds_to_float16 && matrix(Plan::kX).type == Type::float32) {
      for (int64_t i = 0; i < end; i += kLanes) round_to<Float16>(F32::load(x + i)).store(x + i);
    }
    for (int64_t i = 0; kIsInt4 && i < end; i += kStep) Int4Weights::reorder(x + i);
  }

  LOOP bool find_digits(int64_t row) const {
    for (int64_t step = 0; step < steps_; ++step) {
      Digits& digits = digits_.data()[row * steps_ + step];
      if (!digits.set(x_.data() + row * pitch_ + step * kStep)) return false;
    }
    return true;
  }

  INLINE Panel read_panel(const char* weight, Range columns) const {
    if (groups_) {
      const Range scales{columns.begin * groups_, columns.end * groups_};
      scale_row_->read(addresses_[Plan::kScales], scales, scales_.data());
      const int64_t size = size_of(matrix(Plan::kScales).type);
      for (int64_t byte = 0; byte < scales.size() * size; byte += kCacheLine) {
        prefetch(addresses_[Plan::kScales], scales.end * size + byte);
      }
    }
    const Matrix& all = matrix(Plan::kWeight);
    const int64_t stride = all.rows.inner().stride, bytes = all.columns.count() * size_of(all.type);
    return {weight + columns.begin * stride, stride, bytes, scales_.data(), groups_,
            plan_.group_size / kStep};
  }

  const Plan& plan_;
  const Addresses& addresses_;
  int64_t depth_, width_, height_, steps_;
  int64_t pitch_;  // of x_, with a spare vector, so that its rows do not share sets of the cache
  int64_t groups_;
  FloatRows x_rows_, out_rows_;
  std::optional<FloatRows> scale_row_;
  Buffer<float> x_, scales_;
  Buffer<Digits> digits_;
  alignas(kCacheLine) PanelRow results_[kRowsPerPass];
};

template <class Weights>
void multiply(const Plan& plan, const Addresses& addresses) {
  const Matrix &x = *plan.operands[Plan::kX], &out = *plan.operands[Plan::kOut];
  const int64_t panels = plan.batches * ceil_div(out.columns.count(), kPanelColumns);
  const double terms = 1.0 * out.rows.count() * out.columns.count() * x.columns.count();
  Team<Worker<Weights>>(threads_for(panels, 2 * terms), plan, addresses)
      .split({0, panels}, [](Worker<Weights>& worker, Range share) { worker.run(share); });
}

}  // namespace

template <>
void run_kernel<kIsa>(const FloatProductPlan& plan, const Addresses& addresses) {
  switch (plan.operands[Plan::kWeight]->type) {
    case Type::uint8: return multiply<Int4Weights>(plan, addresses);
    case Type::int8: return multiply<Int8Weights>(plan, addresses);
    case Type::float16: return multiply<FloatWeights<Float16>>(plan, addresses);
    case Type::bfloat16: return multiply<FloatWeights<BFloat16>>(plan, addresses);
    default:
      if (plan.rounds_to_float16) return multiply<FloatWeights<Float32, Float16>>(plan, addresses);
      return multiply<FloatWeights<Float32>>(plan, addresses);
  }
}

}  // namespace foothill
