#include "layout.h"

namespace foothill {

Axes::Axes(const std::vector<std::pair<int64_t, int64_t>>& sizes_and_strides) {
  // The other sizes of an empty array may have a product that overflows.
  for (const auto& [size, stride] : sizes_and_strides) count_ *= size != 0;
  for (const auto& [size, stride] : sizes_and_strides) {
    if (count_ == 0) break;
    count_ *= size;
    if (size == 1) continue;
    if (!axes_.empty() && axes_.back().stride == size * stride) {
      axes_.back() = {axes_.back().size * size, stride};
    } else {
      axes_.push_back({size, stride});
    }
  }
  if (axes_.empty()) axes_ = {{1, 0}};
}

int64_t Axes::offset(int64_t index) const {
  int64_t bytes = 0;
  for (size_t axis = axes_.size() - 1; axis > 0; --axis) {
    bytes += index % axes_[axis].size * axes_[axis].stride;
    index /= axes_[axis].size;
  }
  return bytes + index * axes_[0].stride;
}

}  // namespace foothill
