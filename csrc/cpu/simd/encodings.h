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

// The integer encodings all round half to even and saturate, and turn NaN into 0.
template <int kLowest, int kHighest>
INLINE I32 encode_small_integer(const F32& values) {
  // Adding 1.5 * 2^23 leaves the integer in the low bits.
  constexpr float kRounder = 0x1.8p23f;
  const F32 rounded = min(max(values, float{kLowest}), float{kHighest}) + kRounder;
  return (rounded.as<int32_t>() - bit_cast<int32_t>(kRounder)) & (values == values);
}

INLINE I32 encode_int8(const F32& values) { return encode_small_integer<-128, 127>(values); }

INLINE I32 encode_int32(const F32& values) {
  // From 2^23 up, every float32 is an integer. Adding 2^23 to a smaller one rounds it to one.
  const F32 size = magnitude(values);
  const F32 rounded = select(size < 0x1p23f, size + 0x1p23f - 0x1p23f, size);
  // Converting NaN or a value out of range is undefined, so those lanes convert a 0 instead.
  const F32 convertible = select(size < 0x1p31f, rounded, 0.0f);
  const I32 whole = I32::from_parts(
      [&](int i) { return __builtin_convertvector(convertible.parts[i], I32::Part); });
  const I32::Mask is_negative = values < 0.0f;
  const I32 limit = select(is_negative, I32(INT32_MIN), I32(INT32_MAX));
  return select(size > 0x1.fffffep30f, limit, select(is_negative, 0 - whole, whole));
}

}  // namespace FOOTHILL_ISA
}  // namespace foothill
