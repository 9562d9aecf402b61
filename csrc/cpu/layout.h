// Where an operand's elements lie, relative to an address that arrives with each call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace foothill {

enum class Type {
  float16,
  bfloat16,
  float32,
  float64,
  int32,
  int8,
  hifloat8,
  float8_e5m2,
  float8_e4m3fn,
  uint8,
  int64,
};

constexpr int64_t size_of(Type type) {
  switch (type) {
    case Type::float64:
    case Type::int64: return 8;
    case Type::float32:
    case Type::int32: return 4;
    case Type::float16:
    case Type::bfloat16: return 2;
    default: return 1;
  }
}

constexpr int64_t kCacheLine = 64;

constexpr int64_t ceil_div(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t round_up(int64_t value, int64_t step) { return ceil_div(value, step) * step; }

struct Range {
  int64_t begin, end;

  int64_t size() const { return end - begin; }

  // At most `limit` indices, starting at `from`.
  Range piece(int64_t from, int64_t limit) const {
    return {from, end - from < limit ? end : from + limit};
  }
};

struct Axis {
  int64_t size;
  int64_t stride;  // in bytes
};

// Several axes walked as one, in row-major order. Never empty: a single element has one axis.
class Axes {
 public:
  explicit Axes(const std::vector<std::pair<int64_t, int64_t>>& sizes_and_strides);

  int64_t count() const { return count_; }
  const Axis& inner() const { return axes_.back(); }
  int64_t offset(int64_t index) const;

  bool is_dense(Type type) const {
    return count_ <= 1 || (axes_.size() == 1 && inner().stride == size_of(type));
  }

  // Whether every index has the same offset.
  bool is_broadcast() const { return axes_.size() == 1 && inner().stride == 0; }

 private:
  std::vector<Axis> axes_;
  int64_t count_ = 1;
};

struct Matrix {
  Type type;
  Axes rows, columns;

  bool has_dense_rows() const { return columns.is_dense(type); }
};

}  // namespace foothill
