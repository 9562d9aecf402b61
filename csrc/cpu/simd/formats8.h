// The 8-bit formats. Each saturates at its largest finite value.
#pragma once

#include "simd/formats.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

struct Int8 : AsFloat32<Type::int8> {
  static INLINE void store(char* address, const F32& values) { store_int8(address, values); }
#ifdef __AVX2__
  static constexpr int kTogether = kVectorsPerStep;
  static INLINE void store_together(char* address, const F32* values) {
    store_register_of_int8(address, values);
  }
#endif
};

// For values that are known to be numbers within the format's range.
template <class Format>
struct InRange : Format {};

#ifdef __AVX2__
template <>
struct InRange<Int8> : Int8 {
  static INLINE void store_together(char* address, const F32* values) {
    store_register_of_bytes(address, [&](int i) { return round_to_int32(values[i]); });
  }
};
#endif

struct UInt8 : AsFloat32<Type::uint8> {
  // Narrowing takes signed values, so a code from 128 up goes as the int8 with the same bits.
  static INLINE void store(char* address, const F32& values) {
    store_bytes(address, narrow((encode_small_integer<0, 255>(values) ^ 0x80) - 0x80));
  }
};

// As load_row, for int8_t or uint8_t. The compiler's own vectors are quick enough for these.
template <class Byte>
LOOP void load_row_of_bytes(const char* row, float* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) values[i] = static_cast<Byte>(row[i]);
  std::fill(values + count, values + round_up(count, kLanes), 0.0f);
}

template <Type kTag, int kMantissaBits, int kMinExponent, int kLargest, int kNan>
struct Float8 : AsFloat32<kTag> {
  static INLINE void store(char* address, const F32& values) {
    store_bytes(address, narrow(encode(values)));
  }
#ifdef __AVX2__
  static constexpr int kTogether = kVectorsPerStep;
  static INLINE void store_together(char* address, const F32* values) {
#ifndef __AVX512F__
    // NaNs are rare, and the signs cost less once they are packed.
    if (__builtin_expect(!any_nan(values[0], values[1]), true)) {
      return store_register_of_float8<kMantissaBits, kMinExponent>(address, values, kLargest);
    }
#endif
    store_register_of_bytes(address, [&](int i) { return encode(values[i]); });
  }
#endif

 private:
  static INLINE I32 encode(const F32& values) {
    const I32 code =
        encode_magnitude<kMantissaBits, kMinExponent>(min(magnitude(values), kLargest));
    const I32 sign = values.as<int32_t>() >> 24 & ~0x7F;
    return select(values != values, I32(kNan), code | sign);
  }
};

using Float8E5M2 = Float8<Type::float8_e5m2, 2, -14, 57344, 0x7E>;
using Float8E4M3FN = Float8<Type::float8_e4m3fn, 3, -6, 448, 0x7F>;

// The manual's page on HiFloat8 has the encoding. Ties go away from zero, so only a float32's top
// 16 bits matter, and the work is done in 16-bit lanes. NaNs must be quiet.
template <bool kSaturates>
struct HiFloat8 : AsFloat32<Type::hifloat8> {
  static INLINE void store(char* address, const F32& values) {
    store_bytes(address, encode(high_halves(values)));
  }
#ifdef __AVX512F__
  static constexpr int kTogether = 2;
  static INLINE void store_together(char* address, const F32* values) {
    store_bytes(address, encode(high_halves(values[0], values[1])));
  }
#endif

 private:
  static constexpr int16_t power_of_two(int exponent) {
    return static_cast<int16_t>((kFloatBias + exponent) << 7);
  }

  template <class Words>
  static INLINE Words encode(const Words& bits) {
    // Infinity has the code that 1.5 * 2^15 would have.
    constexpr int16_t kLargest = power_of_two(15) + (kSaturates ? 0 : 64);
    // Codes do not rise with their values. In each run of eight ranks, they differ from the
    // ranks in the same bits.
    static constexpr uint8_t kFlips[16] = {0x00, 0x76, 0x66, 0x44, 0x74, 0x10, 0x00, 0x20,
                                           0x48, 0x58, 0x70, 0x70, 0x20, 0x20, 0x10, 0x10};
    const Words unbounded = bits & 0x7FFF;
    const Words rank = rank_of(min(max(unbounded, power_of_two(-22)), kLargest));
    const Words code = (rank ^ look_up(kFlips, rank >> 3)) | (bits >> 8 & ~0x7F);
    const Words number = code & (unbounded > power_of_two(-23) - 1);
    return select(unbounded > 0x7F80, Words(-0x80), number);
  }

  // How many magnitudes lie below the nearest one. A float's bits rise evenly through each power
  // of two, and so does the rank: by 1 under 2^-15, and twice as fast in each of three nested
  // ranges. 1.0 has rank 64.
  template <class Words>
  static INLINE Words rank_of(const Words& bits) {
    const auto wrapping = [](const Words& words) { return words.template as<uint16_t>(); };
    const auto within = [&](int low, int high) {
      return wrapping(min(max(bits, power_of_two(low)), power_of_two(high)));
    };
    const auto sum = (((within(-3, 4) << 1) + within(-7, 8)) << 1) +
                     wrapping(max(bits, power_of_two(-15))) + wrapping(bits);
    constexpr int kHalfStep = 1 << 6;
    constexpr auto kOrigin = static_cast<uint16_t>(8 * power_of_two(0) - (64 << 7) - kHalfStep);
    return ((sum - kOrigin) >> 7).template as<int16_t>();
  }
};

}  // namespace FOOTHILL_ISA
}  // namespace foothill
