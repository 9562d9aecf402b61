// Divides many values by one number, with the results of a true division and less of its cost.
//
// A product with the reciprocal can be off in its last bits. One fused multiply-add finds the
// remainder, and a second corrects the quotient, which is then the correctly rounded one. The proof
// is in Brisebarre, Muller and Raina, "Accelerating Correctly Rounded Floating-Point Division when
// the Divisor Is Known in Advance" (2004).
#pragma once

#include "simd/primitives.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

// Quotients must stay below 2^30. Those below 2^-30 may be inexact, but keep their signs, and are
// zero in every 8-bit format.
class Divisor {
 public:
  // Within these bounds, no step underflows or overflows.
  static bool supports(float value) { return value > 0x1p-60f && value < 0x1p60f; }

  explicit Divisor(float value) : value_(value), reciprocal_(1 / value) {}

  friend INLINE F32 operator/(const F32& dividend, const Divisor& divisor) {
#if defined(__FMA__) || defined(FOOTHILL_NEON)
    const F32 estimate = dividend * divisor.reciprocal_;
    // With the signs this way round, -0 stays -0.
    const F32 excess = multiply_add(estimate, divisor.value_, -dividend);
    return multiply_add(excess, -divisor.reciprocal_, estimate);
#else
    return dividend / divisor.value_;
#endif
  }

 private:
  float value_, reciprocal_;
};

}  // namespace FOOTHILL_ISA
}  // namespace foothill
