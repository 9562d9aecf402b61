// Reads and writes a dense row in float32, a vector at a time.
#pragma once

#include <array>

#include "simd/formats.h"
#include "streaming.h"
#include "tile.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

constexpr int64_t kStepColumns = kVectorsPerStep * kLanes;

// Each load that begins a cache line also fetches a later one.
template <class Format>
class RowReader {
 public:
  INLINE RowReader(const char* row, const Lookahead& ahead) : row_(row), ahead_(ahead) {}

  template <class Lanes>
  INLINE F32 operator()(int64_t column, Lanes lanes) const {
    fetch_ahead(column);
    return load<Format>(row_, column, lanes);
  }

  INLINE void fetch_ahead(int64_t column) const {
    const int64_t byte = column * Format::kSize;
    if (byte % kCacheLine == 0) prefetch(row_, byte + ahead_.at(byte));
  }

 private:
  const char* row_;
  Lookahead ahead_;
};

// For a kernel that passes over a row several times, and so has time to fetch all of the next.
inline Lookahead a_row_ahead(const Matrix& matrix) {
  const int64_t bytes = matrix.columns.count() * size_of(matrix.type);
  return {matrix, std::clamp<int64_t>(bytes, 1024, 32 << 10)};
}

// compute(column, lanes) gives an array with a vector for each row, and may read what it replaces.
template <class Format, size_t kRows, class F>
INLINE void fill_rows(char* const (&rows)[kRows], int64_t width, bool streams, F compute) {
  constexpr bool kIsFloat = Format::kSize > 1;  // codes have one NaN at most
  int64_t column = 0;
  for (; column + kStepColumns <= width; column += kStepColumns) {
    F32 values[kRows][kVectorsPerStep];
#pragma GCC unroll 4
    for (int i = 0; i < kVectorsPerStep; ++i) {
      const std::array<F32, kRows> results = compute(column + i * kLanes, AllLanes{});
      for (size_t row = 0; row < kRows; ++row) values[row][i] = results[row];
    }
#pragma GCC unroll 2
    for (size_t row = 0; row < kRows; ++row) {
      if constexpr (kIsFloat) quieten_nans(values[row]);
      RowWriter<Format>(rows[row], streams).write(column, values[row]);
    }
  }
  for_each_vector_of_few({column, width}, [&](int64_t first, int64_t lanes) {
    const std::array<F32, kRows> results = compute(first, lanes);
    for (size_t row = 0; row < kRows; ++row) {
      store<Format>(rows[row], first, with_quiet_nans(results[row]), lanes);
    }
  });
}

// The most rows of this width that a tile of each matrix can hold.
template <class... Matrices>
int64_t rows_for_all(int64_t width, const Matrices&... matrices) {
  return std::min({Tile::rows_for(matrices, width)...});
}

template <class F>
void with_float_format(Type type, F visit) {
  with_format<Float16, BFloat16, Float32>(type, visit);
}

}  // namespace FOOTHILL_ISA
}  // namespace foothill
