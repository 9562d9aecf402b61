// The 8-bit formats. Each saturates at its largest finite value.
#pragma once

#include "simd/formats.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

struct Int8 : AsFloat32<Type::int8> {
  static INLINE void store(char* address, const F32& values) {
    // Adding 1.5 * 2^23 leaves the integer, rounded half to even, in the low bits.
    constexpr float kRounder = 0x1.8p23f;
    const F32 rounded = min(max(values, -128.0f), 127.0f) + kRounder;
    const I32 integers = rounded.as<int32_t>() - bit_cast<int32_t>(kRounder);
    store_bytes(address, narrow(integers & (values == values)));
  }
};

template <Type kTag, int kMantissaBits, int kMinExponent, int kLargest, int kNan>
struct Float8 : AsFloat32<kTag> {
  static INLINE void store(char* address, const F32& values) {
    const I32 code =
        encode_magnitude<kMantissaBits, kMinExponent>(min(magnitude(values), kLargest));
    const I32 sign = values.as<int32_t>() >> 24 & ~0x7F;
    store_bytes(address, narrow(select(values != values, I32(kNan), code | sign)));
  }
};

using Float8E5M2 = Float8<Type::float8_e5m2, 2, -14, 57344, 0x7E>;
using Float8E4M3FN = Float8<Type::float8_e4m3fn, 3, -6, 448, 0x7F>;

// The encoding is laid out in docs/hifloat8.md. Ties go away from zero, so only a float32's top
// 16 bits matter, and the work is done in 16-bit lanes. NaNs must be quiet.
template <bool kSaturates>
struct HiFloat8 : AsFloat32<Type::hifloat8> {
  static constexpr int16_t power_of_two(int exponent) {
    return static_cast<int16_t>((kFloatBias + exponent) << 7);
  }

  static INLINE void store(char* address, const F32& values) {
    // Infinity has the code that 1.5 * 2^15 would have.
    constexpr int16_t kLargest = power_of_two(15) + (kSaturates ? 0 : 64);
    const I16 bits = high_halves(values), unbounded = bits & 0x7FFF;
    const I16 bounded = min(unbounded, kLargest);

    // The mantissa loses a bit as |E| passes 3, 7 and 15.
    const I16 distance = absolute((bounded >> 7) - kFloatBias);
    const I16 half_step = ((distance > 3) & 8) + ((distance > 7) & 16) + ((distance > 15) & 32) + 8;
    const I16 rounded = bounded + half_step;

    // |E| and three mantissa bits, side by side. Each class of exponent drops one more bit from
    // the right, and the classes join end to end, so the smallest of the three forms applies.
    const I16 exponent = (rounded >> 7) - kFloatBias, negative = exponent < 0;
    const I16 fields = absolute(exponent) * 8 + (rounded >> 4 & 7);
    const I16 place = min(min(fields - 16, fields >> 1), (fields >> 2) + 16);
    const I16 far = place + (place & ~15) + (negative & 16) + 0x20;
    const I16 near = fields + (negative & 8) + 8;
    const I16 denormal = max(exponent + 23, 1);

    const I16 code = select(exponent < -15, denormal, select(fields < 16, near, far));
    const I16 signed_code = (code | (bits >> 8 & ~0x7F)) & (bounded > power_of_two(-23) - 1);
    store_bytes(address, select(unbounded > 0x7F80, I16(-0x80), signed_code));
  }

 private:
  static INLINE I16 absolute(const I16& values) { return max(values, 0 - values); }
};

}  // namespace FOOTHILL_ISA
}  // namespace foothill
