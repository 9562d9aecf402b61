// Shows a kernel dense rows, whatever the strides of its operand.
#pragma once

#include "buffer.h"
#include "layout.h"

namespace foothill {

// Copy the elements `range` of a strided line into dense memory, or back.
void gather(Type, const Axes& columns, Range range, const char* line, char* dense);
void scatter(Type, const Axes& columns, Range range, char* line, const char* dense);

// A window on a matrix. Dense rows are used where they lie; others pass through a buffer.
class Tile {
 public:
  static constexpr int64_t kMaxRows = 64;

  // How many rows of this width a tile should hold, so that its buffer stays in cache.
  static int64_t rows_for(const Matrix&, int64_t columns);

  Tile(const Matrix&, char* address, int64_t max_rows, int64_t max_columns);

  void read(Range rows, Range columns);

  // For outputs: place the window, fill its rows, then write.
  void place(Range rows, Range columns);
  void write();

  // `index` counts in the matrix, and the result points at the window's first column.
  char* row(int64_t index) const {
    const int64_t local = index - rows_.begin;
    return staged_ ? buffer_.data() + local * pitch_ : lines_[local] + first_byte_;
  }

 private:
  template <bool kGather>
  void copy();

  const Matrix& matrix_;
  char* address_;
  bool staged_;
  int64_t pitch_;
  Buffer<char> buffer_;
  Range rows_{}, columns_{};
  int64_t first_byte_ = 0;
  char* lines_[kMaxRows];
};

}  // namespace foothill
