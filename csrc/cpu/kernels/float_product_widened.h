// Multiplies rows of float32 by a panel of a weight, which is widened only in registers.
#pragma once

#include <array>

#include "simd/formats.h"
#include "simd/fused.h"

namespace foothill {
inline namespace FOOTHILL_ISA {
namespace float_product {

// A step takes so many terms of a sum, as two vectors.
constexpr int64_t kStep = 2 * kLanes;
using Step = std::array<F32, 2>;

constexpr int64_t kPanelColumns = 32;
using PanelRow = float[kPanelColumns];

// Some columns of the weight. Each is dense, and has a scale for each group of its steps.
struct Panel {
  const char* start;
  int64_t column_stride, column_bytes;
  const float* scales;
  int64_t groups, steps_per_group;

  const char* column(int64_t index) const { return start + index * column_stride; }
  const float* scales_of(int64_t index) const { return scales + index * groups; }

  // For a reader that is `byte` bytes into each of kColumns columns, and takes kBytes of each. It
  // fetches the next columns in the order of their addresses, which memory serves fastest.
  template <int kColumns, int kBytes>
  INLINE void fetch_ahead(const char* first_column, int64_t byte) const {
    constexpr int64_t kMargin = 1024;
    for (int line = 0; line < kColumns * kBytes; line += kCacheLine) {
      prefetch(first_column, kColumns * (column_stride + byte) + kMargin + line);
    }
  }
};

// Follows which group a step is in, without a division.
class GroupCounter {
 public:
  explicit GroupCounter(const Panel& panel) : steps_(panel.steps_per_group), left_(steps_) {}

  INLINE int64_t next() {
    if (left_-- == 0) ++group_, left_ = steps_ - 1;
    return group_;
  }

 private:
  int64_t steps_, left_, group_ = 0;
};

// Each kind of weight says how many bytes a step has, and what they stand for.
template <class Format, class RoundedTo = Float32>
struct FloatWeights {
  static constexpr int64_t kBytes = kStep * Format::kSize;
  static constexpr bool kIsScaled = false;

  static INLINE Step load(const char* step) {
    return {round_to<RoundedTo>(Format::load(step)),
            round_to<RoundedTo>(Format::load(step + kBytes / 2))};
  }
};

struct Int8Weights {
  static constexpr int64_t kBytes = kStep;
  static constexpr bool kIsScaled = true;

  static INLINE Step load(const char* step) {
    return {to_floats(load_int8(step)), to_floats(load_int8(step + kLanes))};
  }
};

// The first vector has the even terms and the second the odd ones. `reorder` makes x match.
struct Int4Weights {
  static constexpr int64_t kBytes = kStep / 2;
  static constexpr bool kIsScaled = true;

  static INLINE Step load(const char* step) {
    const I32 pairs = load_int8(step);
    return {to_floats((pairs.as<uint32_t>() << 28).as<int32_t>() >> 28), to_floats(pairs >> 4)};
  }

  static INLINE void reorder(float* step) {
    float terms[kStep];
    std::copy_n(step, kStep, terms);
    for (int i = 0; i < kLanes; ++i) step[i] = terms[2 * i], step[kLanes + i] = terms[2 * i + 1];
  }
};

// So many sums fit in the registers, beside their operands.
constexpr int kSums = 4;

// The first kSums / kRows of `columns`. Past their end, the last is read again, to no effect.
template <class Weights, int kRows>
INLINE void multiply_block(const float* x, int64_t pitch, const Panel& panel, Range columns,
                           PanelRow* results) {
  constexpr int kColumns = kSums / kRows;
  const char* lines[kColumns];
  const float* scales[kColumns];
  for (int i = 0; i < kColumns; ++i) {
    const int64_t column = std::min(columns.begin + i, columns.end - 1);
    lines[i] = panel.column(column), scales[i] = panel.scales_of(column);
  }
  F32 sums[kSums] = {0.0f, 0.0f, 0.0f, 0.0f};
  GroupCounter groups(panel);
  const auto add_step = [&](auto load_step) {
    [[maybe_unused]] const int64_t group = groups.next();
#pragma GCC unroll 4
    for (int i = 0; i < kColumns; ++i) {
      Step weights = load_step(lines[i]);
      if constexpr (Weights::kIsScaled) {
        weights = {weights[0] * scales[i][group], weights[1] * scales[i][group]};
      }
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) {
        F32& sum = sums[row * kColumns + i];
        sum = multiply_add(weights[0], F32::load(x + row * pitch), sum);
        sum = multiply_add(weights[1], F32::load(x + row * pitch + kLanes), sum);
      }
    }
    x += kStep;
  };
  int64_t byte = 0;
  for (; byte + Weights::kBytes <= panel.column_bytes; byte += Weights::kBytes) {
    panel.fetch_ahead<kColumns, Weights::kBytes>(lines[0], byte);
    add_step([&](const char* line) { return Weights::load(line + byte); });
  }
  if (byte < panel.column_bytes) {
    add_step([&](const char* line) {
      char padded[Weights::kBytes] = {};
      std::memcpy(padded, line + byte, panel.column_bytes - byte);
      return Weights::load(padded);
    });
  }
  float totals[kLanes];
  sum_lanes_of_each<kSums>(sums).store(totals);
  for (int row = 0; row < kRows; ++row) {
    std::copy_n(totals + row * kColumns, kColumns, results[row] + columns.begin);
  }
}

// The rows of x are `pitch` apart, with zeros up to a whole step. `columns` begins at a multiple of
// kSums. Rows share the work of widening, so a block has as many of them as it can.
template <class Weights, int kRows = kSums>
LOOP void multiply_widened(const float* x, int64_t pitch, int64_t rows, const Panel panel,
                           Range columns, PanelRow* results) {
  for (; rows >= kRows; rows -= kRows, x += kRows * pitch, results += kRows) {
    for (int64_t first = columns.begin; first < columns.end; first += kSums / kRows) {
      multiply_block<Weights, kRows>(x, pitch, panel, {first, columns.end}, results);
    }
  }
  if constexpr (kRows > 1) {
    multiply_widened<Weights, kRows / 2>(x, pitch, rows, panel, columns, results);
  }
}

}  // namespace float_product
}  // namespace FOOTHILL_ISA
}  // namespace foothill
