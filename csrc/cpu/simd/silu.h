// silu(a) = a * sigmoid(a), with the same bytes on every instruction set.
#pragma once

#include "simd/vec.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

// 1 + e^-x, with e^-x as 2^n * e^r and |r| <= ln(2) / 2. Below -88.4 it is infinite.
INLINE F32 one_plus_exp_of_minus(const F32& x) {
  // ln(2) in two parts, of which the first is short enough to be multiplied by n exactly.
  constexpr float kLog2E = 1.44269504f, kLn2High = 0x1.63p-1f, kLn2Low = -2.12194440e-4f;
  // Adding this rounds to an integer, and leaves a biased exponent in the low bits.
  constexpr float kRounder = 0x1.8p23f + 127;
  const F32 bounded = min(max(x, -89.0f), 20.0f);
  const F32 rounded = kRounder - bounded * kLog2E, minus_n = kRounder - rounded;
  const F32 r = (minus_n * kLn2High - bounded) + minus_n * kLn2Low;
  // A minimax fit of (e^r - 1 - r) / r^2, in halves that do not wait for each other.
  const F32 square = r * r, low = r * 0.1666652f + 0.49999994f;
  const F32 high = (square * 0.0013814467f + 0.041668393f) + r * 0.008368781f;
  const F32 series = (high * square + low) * square + r + 1.0f;
  return series * (rounded.as<uint32_t>() << 23).as<float>() + 1.0f;
}

INLINE F32 silu(const F32& a) { return a / one_plus_exp_of_minus(a); }

}  // namespace FOOTHILL_ISA
}  // namespace foothill
