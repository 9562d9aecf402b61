// Narrow formats in integer arithmetic, for processors that have no instruction for them.
#pragma once

#include "simd/vec.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

constexpr int kFloatMantissaBits = 23, kFloatBias = 127;

INLINE F32 magnitude(const F32& values) { return (values.as<uint32_t>() & 0x7FFFFFFF).as<float>(); }

// The code of a magnitude in a small IEEE-like format, rounded half to even. Adding a power of two
// whose last place is the format's last place makes the float32 adder do the rounding.
template <int kMantissaBits, int kMinExponent>
INLINE I32 encode_magnitude(const F32& value) {
  constexpr int kDropped = kFloatMantissaBits - kMantissaBits;
  constexpr int32_t kSmallestNormal = (kFloatBias + kMinExponent) << kFloatMantissaBits;
  const I32 binade = max(value.as<int32_t>() & 0x7F800000, kSmallestNormal);
  const I32 rounder = binade + (kDropped << kFloatMantissaBits);
  const I32 steps = (value + rounder.as<float>()).as<int32_t>() - rounder;
  return ((binade - kSmallestNormal) >> kDropped) + steps;
}

// Each code is in the top half of its lane.
OUTLINE F32 decode_float16(const U32& bits) {
  constexpr int32_t kOne = 1 << kFloatMantissaBits, kRebias = (kFloatBias - 15) * kOne;
  const I32 fields = ((bits & 0x7FFFFFFF) >> 3).as<int32_t>();
  const I32 normal = fields + kRebias + ((fields > 31 * kOne - 1) & kRebias);
  const F32 subnormal = (fields + (kRebias + kOne)).as<float>() - 0x1p-14f;
  const F32 value = select(fields < kOne, subnormal, normal.as<float>());
  return (value.as<uint32_t>() | (bits & 0x80000000)).as<float>();
}

OUTLINE I32 encode_float16(const F32& values) {
  // 2^16 takes infinity's code.
  const I32 code = encode_magnitude<10, -14>(min(magnitude(values), 0x1p16f));
  const I32 sign = values.as<int32_t>() >> 16 & ~0x7FFF;
  return select(values != values, I32(0x7E00), code | sign);
}

// Rounds half to even and saturates. NaN gives 0.
INLINE I32 encode_int8(const F32& values) {
  // Adding 1.5 * 2^23 leaves the integer in the low bits.
  constexpr float kRounder = 0x1.8p23f;
  const F32 rounded = min(max(values, -128.0f), 127.0f) + kRounder;
  return (rounded.as<int32_t>() - bit_cast<int32_t>(kRounder)) & (values == values);
}

}  // namespace FOOTHILL_ISA
}  // namespace foothill
