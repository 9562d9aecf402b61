#include "tile.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "simd/shuffle.h"

namespace foothill {
namespace {

template <class F>
void with_word(Type type, F visit) {
  switch (size_of(type)) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    default: return visit(uint64_t{});
  }
}

template <bool kGather>
void move_bytes(char* strided, char* dense, size_t bytes) {
  std::memcpy(kGather ? dense : strided, kGather ? strided : dense, bytes);
}

// Calls visit(byte offset, position within the range, length) for each evenly spaced run.
template <class F>
void for_each_run(const Axes& axes, Range range, F visit) {
  const int64_t size = axes.inner().size;
  for (int64_t index = range.begin; index < range.end;) {
    const int64_t length =
        std::min(range.end - index, size - (index < size ? index : index % size));
    visit(axes.offset(index), index - range.begin, length);
    index += length;
  }
}

template <bool kGather, class Word>
void copy_run(char* strided, int64_t stride, char* dense, int64_t length) {
  constexpr int64_t kSize = sizeof(Word);
  if (stride == kSize) return move_bytes<kGather>(strided, dense, length * kSize);
  if (kGather && stride == 0) {
    Word word;
    std::memcpy(&word, strided, kSize);
    for (int64_t i = 0; i < length; ++i) std::memcpy(dense + i * kSize, &word, kSize);
    return;
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < length; ++i) {
    move_bytes<kGather>(strided + i * stride, dense + i * kSize, kSize);
  }
}

template <bool kGather>
void copy_line(Type type, const Axes& columns, Range range, char* line, char* dense) {
  with_word(type, [&](auto word) {
    for_each_run(columns, range, [&](int64_t offset, int64_t position, int64_t length) {
      copy_run<kGather, decltype(word)>(line + offset, columns.inner().stride,
                                        dense + position * sizeof word, length);
    });
  });
}

// A square of elements whose sides are 16 bytes long, which every processor can shuffle.
template <class Word>
struct Square {
  static constexpr int kSide = 16 / sizeof(Word);
  typedef Word Line __attribute__((vector_size(16)));

  template <int kFirst, int... kLane>
  static Line interleave(Line a, Line b, std::integer_sequence<int, kLane...>) {
    return SHUFFLE(a, b, (kFirst + kLane / 2 + kLane % 2 * kSide)...);
  }

  static void transpose(const char* from, int64_t from_pitch, char* to, int64_t to_pitch) {
    constexpr auto kLanes = std::make_integer_sequence<int, kSide>{};
    Line lines[kSide], mixed[kSide];
    for (int i = 0; i < kSide; ++i) std::memcpy(&lines[i], from + i * from_pitch, 16);
#pragma GCC unroll 4
    for (int round = 1; round < kSide; round *= 2) {
      for (int i = 0; i < kSide / 2; ++i) {
        mixed[2 * i] = interleave<0>(lines[i], lines[i + kSide / 2], kLanes);
        mixed[2 * i + 1] = interleave<kSide / 2>(lines[i], lines[i + kSide / 2], kLanes);
      }
      for (int i = 0; i < kSide; ++i) lines[i] = mixed[i];
    }
    for (int i = 0; i < kSide; ++i) std::memcpy(to + i * to_pitch, &lines[i], 16);
  }
};

// Copies `rows` rows, a multiple of the square's side, whose elements interleave in memory.
template <bool kGather, class Word>
void copy_transposed(char* strided, int64_t stride, char* dense, int64_t pitch, int64_t rows,
                     int64_t length) {
  constexpr int64_t kSide = Square<Word>::kSide, kSize = sizeof(Word), kColumnsAhead = 16;
  int64_t column = 0;
  for (; column + kSide <= length; column += kSide) {
    for (int64_t next = column + kColumnsAhead;
         next < std::min(column + kColumnsAhead + kSide, length); ++next) {
      __builtin_prefetch(strided + next * stride);
      __builtin_prefetch(strided + next * stride + rows * kSize - 1);
    }
    for (int64_t row = 0; row < rows; row += kSide) {
      char* far = strided + column * stride + row * kSize;
      char* near = dense + row * pitch + column * kSize;
      kGather ? Square<Word>::transpose(far, stride, near, pitch)
              : Square<Word>::transpose(near, pitch, far, stride);
    }
  }
  for (int64_t row = 0; row < rows && column < length; ++row) {
    copy_run<kGather, Word>(strided + column * stride + row * kSize, stride,
                            dense + row * pitch + column * kSize, length - column);
  }
}

}  // namespace

void gather(Type type, const Axes& columns, Range range, const char* line, char* dense) {
  copy_line<true>(type, columns, range, const_cast<char*>(line), dense);
}

void scatter(Type type, const Axes& columns, Range range, char* line, const char* dense) {
  copy_line<false>(type, columns, range, line, const_cast<char*>(dense));
}

Lookahead::Lookahead(const Matrix& matrix, int64_t distance) : distance_(distance) {
  const int64_t row = std::max<int64_t>(matrix.columns.count() * size_of(matrix.type), 1);
  const int64_t stride = matrix.rows.inner().stride;
  turn_ = row - distance;
  to_later_row_ = turn_ > 0 ? stride - turn_ : ceil_div(distance, row) * stride;
}

int64_t Tile::rows_for(const Matrix& matrix, int64_t columns) {
  constexpr int64_t kBufferBytes = 256 << 10;
  if (matrix.has_dense_rows() || columns == 0) return kMaxRows;
  return std::clamp<int64_t>(kBufferBytes / (columns * size_of(matrix.type)), 1, kMaxRows);
}

Tile::Tile(const Matrix& matrix, char* address, int64_t max_rows, int64_t max_columns)
    : matrix_(matrix),
      address_(address),
      staged_(!matrix.has_dense_rows()),
      // An odd number of cache lines, so that a column does not fall into one cache set.
      pitch_((ceil_div(max_columns * size_of(matrix.type), kCacheLine) | 1) * kCacheLine),
      buffer_(staged_ ? max_rows * pitch_ : 0) {
  for (int64_t i = 0; staged_ && i < max_rows; ++i) starts_[i] = buffer_.data() + i * pitch_;
}

void Tile::place(Range rows, Range columns) {
  rows_ = rows;
  columns_ = columns;
  if (staged_) return;
  const int64_t stride = matrix_.rows.inner().stride;
  char* origin = address_ + columns.begin * size_of(matrix_.type);
  for_each_run(matrix_.rows, rows, [&](int64_t offset, int64_t position, int64_t length) {
    for (int64_t i = 0; i < length; ++i) starts_[position + i] = origin + offset + i * stride;
  });
}

void Tile::read(Range rows, Range columns) {
  place(rows, columns);
  if (staged_) copy<true>();
}

void Tile::write() {
  if (staged_) copy<false>();
}

template <bool kGather>
void Tile::copy() {
  const Axes& columns = matrix_.columns;
  const int64_t stride = matrix_.rows.inner().stride;
  const bool transposed = stride == size_of(matrix_.type);
  for_each_run(matrix_.rows, rows_, [&](int64_t row_offset, int64_t first, int64_t rows) {
    char* line = address_ + row_offset;
    int64_t done = 0;
    with_word(matrix_.type, [&](auto word) {
      using Word = decltype(word);
      if (transposed) done = rows - rows % Square<Word>::kSide;
      if (done == 0) return;
      for_each_run(columns, columns_, [&](int64_t offset, int64_t position, int64_t length) {
        copy_transposed<kGather, Word>(line + offset, columns.inner().stride,
                                       starts_[first] + position * sizeof word, pitch_, done,
                                       length);
      });
    });
    for (int64_t i = done; i < rows; ++i) {
      copy_line<kGather>(matrix_.type, columns, columns_, line + i * stride, starts_[first + i]);
    }
  });
}

}  // namespace foothill
