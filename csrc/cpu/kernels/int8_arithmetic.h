// How the int8 product multiplies registers: as bytes with AVX-512's VNNI, and otherwise as words.
// A lane adds up kTerms products at once. All sums are modulo 2^32, and a result fits int32.
#pragma once

#include "simd/word_pairs.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

// A register's worth of columns from kTerms rows of the weight, in four parts that are ready to
// multiply. `split` makes one from line(i), the register of row i, and permutes the columns.
// `write_columns` puts their sums back in order.
struct Split {
  Words of[4];
};
struct SplitSums {
  PairSums of[4];
};

#ifdef __AVX512F__
// VNNI multiplies unsigned bytes by signed ones. So 128 is added to each weight, and 128 times the
// sum of x is taken from each result. Lane 4i + j of a split's part p is column 16i + 4p + j.
// The caller must check that the processor has VNNI, which AVX-512 does not imply.
constexpr int kTerms = 4, kRowsPerGroup = 4;
using Term = uint8_t;

INLINE Words biased(Words words) { return words ^ int16_t(0x8080); }

// In assembly, so that the rest of the build needs no VNNI. If `sums` were a reference, GCC would
// keep it in memory.
INLINE PairSums multiply_add(PairSums sums, Words weights, Words x) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(x));
  return sums;
}

template <class F>
INLINE Split split(F line) {
  const auto a = (__m512i)biased(line(0)), b = (__m512i)biased(line(1));
  const auto c = (__m512i)biased(line(2)), d = (__m512i)biased(line(3));
  const auto ab_low = (Words)_mm512_unpacklo_epi8(a, b),
             ab_high = (Words)_mm512_unpackhi_epi8(a, b);
  const auto cd_low = (Words)_mm512_unpacklo_epi8(c, d),
             cd_high = (Words)_mm512_unpackhi_epi8(c, d);
  return {{interleave<0>(ab_low, cd_low), interleave<1>(ab_low, cd_low),
           interleave<0>(ab_high, cd_high), interleave<1>(ab_high, cd_high)}};
}

INLINE void write_columns(const SplitSums& sums, uint32_t sum_of_x, uint32_t* columns) {
  for (int part = 0; part < 4; ++part) {
    const PairSums exact = sums.of[part] - 128 * sum_of_x;
    for (int lane = 0; lane < kPairs; lane += 4) {
      std::memcpy(columns + 4 * (lane + part), (const char*)&exact + 4 * lane, 16);
    }
  }
}

// A register of x, ready for a dot product with a column of a transposed weight. `exact` turns
// the total of its products into the result.
struct Factors {
  Words bytes;

  static INLINE Factors of(Words words) { return {words}; }
  static INLINE uint32_t exact(uint32_t total, uint32_t sum_of_x) { return total - 128 * sum_of_x; }
  INLINE void add_products(PairSums& sums, Words weights) const {
    sums = multiply_add(sums, biased(weights), bytes);
  }
};

#else
// A word of the weight holds two bytes, as 256 * high + low. Shifting it gives `high`. Flipping the
// low byte's sign bit gives 256 * high + low + 128, from whose sum the sum of `low` follows.
constexpr int kTerms = 2, kRowsPerGroup = 2;
using Term = uint16_t;

INLINE Words high_bytes(Words words) { return words >> 8; }
INLINE Words low_bytes(Words words) { return (Words)((PairSums)words << 8) >> 8; }
INLINE Words biased(Words words) { return words ^ 0x80; }

INLINE PairSums multiply_add(PairSums sums, Words weights, Words x) {
  return sums + multiply_pairs(weights, x);
}

template <class F>
INLINE Split split(F line) {
  const Words a = line(0), b = line(1), first = interleave<0>(a, b), second = interleave<1>(a, b);
  return {{biased(first), high_bytes(first), biased(second), high_bytes(second)}};
}

INLINE void write_columns(const SplitSums& sums, uint32_t sum_of_x, uint32_t* columns) {
  for (int half = 0; half < 2; ++half) {
    for (int lane = 0; lane < kPairs; ++lane) {
      uint32_t* const pair = columns + lane / 4 * 16 + half * 8 + lane % 4 * 2;
      pair[1] = sums.of[2 * half + 1][lane];
      pair[0] = sums.of[2 * half][lane] - 256 * pair[1] - 128 * sum_of_x;
    }
  }
}

struct Factors {
  Words low, high;

  static INLINE Factors of(Words words) { return {low_bytes(words), high_bytes(words)}; }
  static INLINE uint32_t exact(uint32_t total, uint32_t) { return total; }
  INLINE void add_products(PairSums& sums, Words weights) const {
    sums += multiply_pairs(low_bytes(weights), low) + multiply_pairs(high_bytes(weights), high);
  }
};
#endif

// A lane of x: the kTerms values from x[index] on, with zeros from x[count] on.
INLINE uint32_t lane_at(const int8_t* x, int64_t index, int64_t count) {
  Term terms[kTerms] = {};
  if (index + kTerms <= count) {
    std::copy_n(x + index, kTerms, terms);
  } else {
    for (int64_t i = index; i < count; ++i) terms[i - index] = x[i];
  }
  uint32_t lane;
  std::memcpy(&lane, terms, sizeof lane);
  return lane;
}

}  // namespace FOOTHILL_ISA
}  // namespace foothill
