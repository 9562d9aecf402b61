// The bytes of its storage that a tensor covers, and whether two tensors have a byte in common.
#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <vector>

namespace foothill::npu {

class Footprint {
 public:
  // The tensor must have elements.
  explicit Footprint(const at::Tensor& tensor) {
    const int64_t size = tensor.itemsize();
    begin_ = tensor.storage_offset() * size;
    end_ = begin_ + tensor.numel() * size;
    if (tensor.is_non_overlapping_and_dense()) return;
    axes_ = {{1, size - 1}};
    for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
      axes_.push_back({tensor.stride(dim) * size, tensor.size(dim) - 1});
    }
    simplify(axes_);
    end_ = begin_ + reach(axes_) + 1;
    if (axes_.empty() || (axes_.size() == 1 && axes_[0].stride == 1)) axes_.clear();
  }

  bool operator==(const Footprint&) const = default;

  // It may say false for a view that does cover the other.
  bool covers(const Footprint& other) const {
    return axes_.empty() ? begin_ <= other.begin_ && other.end_ <= end_ : *this == other;
  }

  // It says false for the rare pair of views that is too tangled to decide quickly.
  bool overlaps(const Footprint& other) const {
    if (end_ <= other.begin_ || other.end_ <= begin_) return false;
    if (axes_.empty() && other.axes_.empty()) return true;
    // They share a byte if steps up from our first byte and down from their last can meet.
    Axes both = axes();
    for (const Axis& axis : other.axes()) both.push_back(axis);
    simplify(both);
    int64_t tries = 10'000;
    return can_sum_to(both, other.end_ - 1 - begin_, tries);
  }

 private:
  struct Axis {
    int64_t stride, steps;  // the stride is in bytes
    bool operator==(const Axis&) const = default;
  };
  using Axes = std::vector<Axis>;

  Axes axes() const { return axes_.empty() ? Axes{{1, end_ - begin_ - 1}} : axes_; }

  static int64_t reach(c10::ArrayRef<Axis> axes) {
    int64_t total = 0;
    for (const Axis& axis : axes) total += axis.stride * axis.steps;
    return total;
  }

  // Sorts by stride, and joins each axis to the one before if together they leave no gap.
  static void simplify(Axes& axes) {
    std::ranges::sort(axes, {}, &Axis::stride);
    Axes joined;
    for (const Axis& axis : axes) {
      if (!axis.stride || !axis.steps) continue;
      Axis* const last = joined.empty() ? nullptr : &joined.back();
      if (last && axis.stride % last->stride == 0 &&
          axis.stride / last->stride <= last->steps + 1) {
        last->steps += axis.stride / last->stride * axis.steps;
      } else {
        joined.push_back(axis);
      }
    }
    axes = std::move(joined);
  }

  // Whether some number of steps along each axis adds up to `total` bytes.
  static bool can_sum_to(c10::ArrayRef<Axis> axes, int64_t total, int64_t& tries) {
    if (axes.empty()) return total == 0;
    const auto [stride, steps] = axes.back();
    const auto rest = axes.slice(0, axes.size() - 1);
    const int64_t most_left = reach(rest);
    for (int64_t taken = std::min(steps, total / stride); taken >= 0 && tries-- > 0; --taken) {
      const int64_t left = total - taken * stride;
      if (left > most_left) break;
      if (can_sum_to(rest, left, tries)) return true;
    }
    return false;
  }

  int64_t begin_, end_;
  Axes axes_;  // empty if there are no gaps
};

}  // namespace foothill::npu
