// Shows a kernel dense rows, whatever the strides of its operand.
#pragma once

#include "buffer.h"
#include "layout.h"

namespace foothill {

// Copy the elements `range` of a strided line into dense memory, or back.
void gather(Type, const Axes& columns, Range range, const char* line, char* dense);
void scatter(Type, const Axes& columns, Range range, char* line, const char* dense);

// How far from an element to prefetch, to stay `distance` bytes ahead of a reader of dense rows.
class Lookahead {
 public:
  Lookahead(const Matrix&, int64_t distance);

  // For the element `byte` bytes into its row.
  int64_t at(int64_t byte) const { return byte < turn_ ? distance_ : to_later_row_; }

 private:
  int64_t distance_, turn_, to_later_row_;
};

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

  // Each row of the window, at its first column.
  char* const* starts() const { return starts_; }

  // `index` counts in the matrix.
  char* row(int64_t index) const { return starts_[index - rows_.begin]; }

 private:
  template <bool kGather>
  void copy();

  const Matrix& matrix_;
  char* address_;
  bool staged_;
  int64_t pitch_;
  Buffer<char> buffer_;
  Range rows_{}, columns_{};
  char* starts_[kMaxRows];
};

}  // namespace foothill
