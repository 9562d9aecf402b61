// Arithmetic on fused multiply-adds. SSE2 has none, so a kernel that uses this file does not give
// the same bytes on every instruction set.
#pragma once

#include "simd/primitives.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

#if !defined(__FMA__) && !defined(FOOTHILL_NEON)
INLINE F32 multiply_add(const F32& a, const F32& b, const F32& c) { return a * b + c; }
#endif

// e^x as 2^n * e^r, with |r| <= ln(2) / 2. It is 0 below -87.7, and infinite above 88.4.
INLINE F32 fused_exp(const F32& x) {
  // ln(2) in two parts, of which the first is short enough to be multiplied by n exactly.
  constexpr float kLog2E = 1.44269504f, kLn2High = 0x1.63p-1f, kLn2Low = -2.12194440e-4f;
  // Adding this rounds to an integer, and leaves a biased exponent in the low bits.
  constexpr float kRounder = 0x1.8p23f + 127;
  const F32 bounded = min(F32(89.0f), max(F32(-88.0f), x));
  const F32 rounded = multiply_add(bounded, kLog2E, kRounder), n = rounded - kRounder;
  const F32 r = multiply_add(n, -kLn2Low, multiply_add(n, -kLn2High, bounded));
  F32 series = 0.0013814467f;
  for (const float term : {0.008368781f, 0.041668393f, 0.1666652f, 0.49999994f, 1.0f, 1.0f}) {
    series = multiply_add(series, r, term);
  }
  return series * (rounded.as<uint32_t>() << 23).as<float>();
}

}  // namespace FOOTHILL_ISA
}  // namespace foothill
