// Multiplies a row of float32 by a panel of int4 in integers, since widening those would take
// longer than reading them.
//
// The terms of each step of x become multiples of one power of two, with 21 bits and a sign, and
// each multiple becomes three digits of a byte. So a term is off by at most 2^-21 of its step's
// largest. A float16 is exact unless it is a thousand times smaller than that.
#pragma once

#include "kernels/float_product_widened.h"
#include "simd/transposed.h"
#include "simd/word_pairs.h"

namespace foothill {
inline namespace FOOTHILL_ISA {
namespace float_product {

// One step of a row of x.
class Digits {
 public:
  // `terms` are in the order of Int4Weights. Returns false if they are too large, too small or NaN.
  INLINE bool set(const float* terms) {
    const int exponent = largest_exponent(terms);
    if (std::abs(exponent) > kMostExponent) return false;
    unit_ = power_of_two(exponent + 1 - kBits);
    I32 total = 0;
    for (int half = 0; half < 2; ++half) {
      // Adding this rounds to an integer, which it leaves in the low bits.
      const F32 rounder = 0x1.8p23f;
      const F32 rounded =
          F32::load(terms + half * kLanes) * power_of_two(kBits - 1 - exponent) + rounder;
      const I32 multiples = min(rounded.as<int32_t>() - rounder.as<int32_t>(), (1 << kBits) - 1);
      store_bytes(&digits_[0][half], narrow(multiples & (kBase - 1)));
      store_bytes(&digits_[1][half], narrow(multiples >> kDigitBits & (kBase - 1)));
      store_bytes(&digits_[2][half], narrow(multiples >> 2 * kDigitBits));
      total = total + multiples;
    }
    excess_ = 8 * sum_lanes(total);
    return true;
  }

  // This step's sum for each lane, which has its own column's weights, eight to a word.
  INLINE F32 times(const std::array<U32, 4>& weights) const {
    // For each digit and register. A word sums 16 products, of at most 15 * 128.
    Words sums[3][U32::kParts] = {};
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      // The products need weights without a sign, so each is raised by 8.
      const U32 raised = (weights[i / 2] ^ 0x88888888) >> 4 * (i % 2) & 0x0F0F0F0F;
#pragma GCC unroll 3
      for (int place = 0; place < 3; ++place) {
        const auto digits = (Words)(U32::Part{} + digits_[place][i % 2][i / 2]);
#pragma GCC unroll 4
        for (int part = 0; part < U32::kParts; ++part) {
          sums[place][part] += multiply_byte_pairs((Words)raised.parts[part], digits);
          keep_in_order(sums[place][part]);
        }
      }
    }
    const I32 total = I32::from_parts([&](int part) {
      return multiply_pairs(sums[0][part], Words{} + 1) +
             multiply_pairs(sums[1][part], Words{} + kBase) +
             multiply_pairs(sums[2][part], Words{} + kBase * kBase);
    });
    return to_floats(total - excess_) * unit_;
  }

 private:
  static constexpr int kDigitBits = 7, kBase = 1 << kDigitBits, kBits = 3 * kDigitBits;
  static constexpr int kMostExponent = 100;  // so that neither a unit nor a sum leaves float32

  // The bits of magnitudes are in the order of their values, with NaN last.
  static INLINE int largest_exponent(const float* terms) {
    int32_t largest = 0;
    for (int i = 0; i < kStep; ++i)
      largest = std::max(largest, bit_cast<int32_t>(terms[i]) & INT32_MAX);
    return largest ? (largest >> kFloatMantissaBits) - kFloatBias : 0;
  }

  static INLINE float power_of_two(int exponent) {
    return bit_cast<float>((exponent + kFloatBias) << kFloatMantissaBits);
  }

  // Otherwise GCC adds the products up last, and so has to keep them all in memory.
  static INLINE void keep_in_order([[maybe_unused]] Words& sum) {
#ifdef __x86_64__
    asm("" : "+v"(sum));
#endif
  }

  uint32_t digits_[3][2][4];  // bytes, from the lowest digit, for the even terms and the odd ones
  int32_t excess_;            // what raising the weights adds
  float unit_;
};

// Each lane takes a column. `width` is a multiple of kLanes, and a column has only whole steps.
LOOP inline void multiply_digits(const Digits* x, const Panel panel, int64_t width,
                                 float* results) {
  for (int64_t first = 0; first < width; first += kLanes) {
    F32 sums = 0.0f;
    std::array<U32, 4> scales;  // of the four groups before `known`
    GroupCounter groups(panel);
    const Digits* step = x;
    for (int64_t byte = 0, known = 0; byte < panel.column_bytes; byte += Int4Weights::kBytes) {
      const int64_t group = groups.next();
      if (group == known) {
        scales = load_transposed(panel.scales_of(first) + group, panel.groups * sizeof(float));
        known += 4;
      }
      panel.fetch_ahead<kLanes, Int4Weights::kBytes>(panel.column(first), byte);
      const F32 sum =
          step++->times(load_transposed(panel.column(first) + byte, panel.column_stride));
      sums = multiply_add(sum, scales[group & 3].as<float>(), sums);
    }
    sums.store(results + first);
  }
}

}  // namespace float_product
}  // namespace FOOTHILL_ISA
}  // namespace foothill
