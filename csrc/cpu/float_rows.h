// Converts whole rows of any type and strides to float32, and back. It is for kernels that do so
// much with a row, or take so many mixes of types, that a loop for each mix is not worth compiling.
#pragma once

#include "isa.h"
#include "rows.h"
#include "simd/formats8.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

class FloatRows {
 public:
  // No range of columns will be longer than `most_columns`. Rows of int8 can only be read.
  FloatRows(Type type, const Axes& columns, int64_t most_columns)
      : type_(type),
        columns_(columns),
        staged_(columns.is_dense(type) ? 0 : most_columns * size_of(type)) {
    with_format<Float16, BFloat16, Float32, Int32>(type, [&](auto format) {
      load_ = load_row<decltype(format)>;
      store_ = store_row<decltype(format)>;
    });
    if (type == Type::int8) load_ = load_row_of_bytes<int8_t>;
    if (!load_) throw Refusal("an operand has a type that this kernel cannot convert to float32");
  }

  // It fills whole vectors of `values`, with zeros past the last column.
  INLINE void read(const char* row, Range columns, float* values) const {
    if (!staged_.data()) return load_(row + columns.begin * size_of(type_), values, columns.size());
    gather(type_, columns_, columns, row, staged_.data());
    load_(staged_.data(), values, columns.size());
  }

  INLINE void write(char* row, Range columns, const float* values) const {
    if (!staged_.data())
      return store_(row + columns.begin * size_of(type_), values, columns.size());
    store_(staged_.data(), values, columns.size());
    scatter(type_, columns_, columns, row, staged_.data());
  }

 private:
  Type type_;
  const Axes& columns_;
  Buffer<char> staged_;  // null for dense rows
  decltype(&load_row<Float32>) load_ = nullptr;
  decltype(&store_row<Float32>) store_ = nullptr;
};

}  // namespace FOOTHILL_ISA
}  // namespace foothill
