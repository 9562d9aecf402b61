// Gamma, beta, a scale or a zero point, as float32, one segment of columns at a time.
#pragma once

#include "kernels/row_loops.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

class RowParameter {
 public:
  // `rows` rows will use it. If it `may_be_uniform`, its only reader is `per_column`.
  RowParameter(const Matrix* matrix, char* address, int64_t rows, int64_t width,
               bool may_be_uniform = false)
      : matrix_(matrix),
        is_read_once_(rows == 1),
        is_uniform_(matrix_ && may_be_uniform && matrix_->columns.is_broadcast()),
        width_(is_uniform_ ? std::min(width, kStepColumns) : width),
        converted_(matrix_ ? width_ : 0) {
    if (matrix_) tile_.emplace(*matrix_, address, 1, width_);
  }

  // Null if the operand is absent.
  const float* values(Range columns) {
    if (is_uniform_) columns = {0, width_};
    if (!matrix_ || columns.begin == first_column_) return values_;
    first_column_ = columns.begin;
    tile_->read({0, 1}, columns);
    const char* row = tile_->row(0);
    const bool is_usable = matrix_->type == Type::float32 && columns.size() % kLanes == 0 &&
                           reinterpret_cast<uintptr_t>(row) % alignof(float) == 0;
    // With more rows, a copy that starts on a cache line pays for itself.
    if (is_usable && is_read_once_) return values_ = reinterpret_cast<const float*>(row);
    convert(row, columns.size());
    return values_ = converted_.data();
  }

  // Zeros if the operand is absent.
  PerColumn per_column(Range columns) {
    alignas(kCacheLine) static constexpr float kZeros[kStepColumns] = {};
    return matrix_ ? PerColumn{values(columns), is_uniform_ ? 0 : -1} : PerColumn{kZeros, 0};
  }

  bool has_zero(Range columns) {
    const float* all = values(columns);
    const int64_t count = !all ? 0 : is_uniform_ ? 1 : columns.size();
    int zeros = 0;
    for (int64_t i = 0; i < count; ++i) zeros |= all[i] == 0;
    return zeros;
  }

 private:
  void convert(const char* row, int64_t count) {
    float* values = converted_.data();
    if (matrix_->type == Type::int8) return load_row_of_bytes<int8_t>(row, values, count);
    if (matrix_->type == Type::uint8) return load_row_of_bytes<uint8_t>(row, values, count);
    with_format<Float16, BFloat16, Float32, Int32>(
        matrix_->type, [&](auto format) { load_row<decltype(format)>(row, values, count); });
  }

  const Matrix* matrix_;  // null if the operand is absent
  std::optional<Tile> tile_;
  bool is_read_once_, is_uniform_;
  int64_t width_;
  Buffer<float> converted_;
  const float* values_ = nullptr;
  int64_t first_column_ = -1;
};

}  // namespace FOOTHILL_ISA
}  // namespace foothill
