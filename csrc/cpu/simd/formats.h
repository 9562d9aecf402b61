// The element types in memory. A format has a Value, the vector that kernels compute with, and
// loads or stores kLanes elements at any alignment.
#pragma once

#include <limits>

#include "simd/resize.h"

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

template <class T, Type kTag>
struct Plain {
  using Value = Vec<T>;
  static constexpr Type kType = kTag;
  static constexpr int64_t kSize = sizeof(T);

  static INLINE Value load(const char* address) { return Value::load(address); }
  static INLINE void store(char* address, const Value& values) { values.store(address); }
};

using Float32 = Plain<float, Type::float32>;
using Float64 = Plain<double, Type::float64>;

// What the formats that compute in float32 have in common.
template <Type kTag>
struct AsFloat32 {
  using Value = F32;
  static constexpr Type kType = kTag;
  static constexpr int64_t kSize = size_of(kTag);
};

struct Int32 : AsFloat32<Type::int32> {
  static INLINE F32 load(const char* address) {
    const I32 values = I32::load(address);
    return F32::from_parts(
        [&](int i) { return __builtin_convertvector(values.parts[i], F32::Part); });
  }
};

struct BFloat16 : AsFloat32<Type::bfloat16> {
  static INLINE F32 load(const char* address) { return load_high_halves(address).as<float>(); }

  // A NaN stays one only if its low 16 bits are clear.
  static INLINE void store(char* address, const F32& values) {
    const U32 bits = values.as<uint32_t>();
    high_halves(bits + 0x7FFF + (bits >> 16 & 1)).store(address);
  }
};

struct Float16 : AsFloat32<Type::float16> {
#if defined(__AVX512F__) && !defined(FOOTHILL_PORTABLE)
  static INLINE F32 load(const char* address) {
    return F32::from_parts(
        [&](int) { return _mm512_cvtph_ps((__m256i)I16::load(address).parts[0]); });
  }
  static INLINE void store(char* address, const F32& values) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(address),
                        _mm512_cvtps_ph(values.parts[0], _MM_FROUND_TO_NEAREST_INT));
  }
#elif defined(__F16C__) && !defined(FOOTHILL_PORTABLE)
  static INLINE F32 load(const char* address) {
    const auto* halves = reinterpret_cast<const __m128i*>(address);
    return F32::from_parts([&](int i) { return _mm256_cvtph_ps(_mm_loadu_si128(halves + i)); });
  }
  static INLINE void store(char* address, const F32& values) {
    for (int i = 0; i < F32::kParts; ++i) {
      _mm_storeu_si128(reinterpret_cast<__m128i*>(address) + i,
                       _mm256_cvtps_ph(values.parts[i], _MM_FROUND_TO_NEAREST_INT));
    }
  }
#else
  static INLINE F32 load(const char* address) {
    constexpr int32_t kOne = 1 << kFloatMantissaBits, kRebias = (kFloatBias - 15) * kOne;
    const U32 bits = load_high_halves(address);
    const I32 fields = ((bits & 0x7FFFFFFF) >> 3).as<int32_t>();
    const I32 normal = fields + kRebias + ((fields > 31 * kOne - 1) & kRebias);
    const F32 subnormal = (fields + (kRebias + kOne)).as<float>() - 0x1p-14f;
    const F32 value = select(fields < kOne, subnormal, normal.as<float>());
    return (value.as<uint32_t>() | (bits & 0x80000000)).as<float>();
  }
  static INLINE void store(char* address, const F32& values) {
    // 2^16 takes infinity's code.
    const I32 code = encode_magnitude<10, -14>(min(magnitude(values), 0x1p16f));
    const I32 sign = values.as<int32_t>() >> 16 & ~0x7FFF;
    narrow(select(values != values, I32(0x7E00), code | sign)).store(address);
  }
#endif
};

// Bits that are moved and never interpreted.
struct Bits16 {
  using Value = U32;
  static constexpr int64_t kSize = 2;

  static INLINE U32 load(const char* address) { return load_high_halves(address); }
  static INLINE void store(char* address, const U32& bits) { high_halves(bits).store(address); }
};
using Bits32 = Plain<uint32_t, Type::float32>;
using Bits64 = Plain<uint64_t, Type::float64>;

// Processors differ in the sign and payload of the NaN that an operation gives.
template <class T>
INLINE Vec<T> with_quiet_nans(const Vec<T>& values) {
  if constexpr (std::is_floating_point_v<T>) {
    return select(values != values, std::numeric_limits<T>::quiet_NaN(), values);
  } else {
    return values;
  }
}

INLINE void store_float(char* address, double value) {
  const float rounded =
      value == value ? static_cast<float>(value) : std::numeric_limits<float>::quiet_NaN();
  std::memcpy(address, &rounded, sizeof rounded);
}

// Elements `index` onwards of a dense row. Memory past `lanes` is not touched, and reads as zero.
template <class Format, class Lanes = AllLanes>
INLINE typename Format::Value load(const char* row, int64_t index, Lanes lanes = {}) {
  if (lanes == kLanes) return Format::load(row + index * Format::kSize);
  char padded[kLanes * Format::kSize] = {};
  std::memcpy(padded, row + index * Format::kSize, lanes * Format::kSize);
  return Format::load(padded);
}

template <class Format, class Lanes = AllLanes>
INLINE void store(char* row, int64_t index, const typename Format::Value& values,
                  Lanes lanes = {}) {
  if (lanes == kLanes) return Format::store(row + index * Format::kSize, values);
  char padded[kLanes * Format::kSize];
  Format::store(padded, values);
  std::memcpy(row + index * Format::kSize, padded, lanes * Format::kSize);
}

// The nearest values that the format holds.
template <class Format>
INLINE F32 round_to(const F32& values) {
  if constexpr (std::is_same_v<Format, Float32>) return values;
  char stored[kLanes * Format::kSize];
  Format::store(stored, std::is_same_v<Format, BFloat16> ? with_quiet_nans(values) : values);
  return Format::load(stored);
}

template <class Format>
LOOP void load_row(const char* row, float* values, int64_t count) {
  for_each_vector({0, count},
                  [&](int64_t i, auto lanes) { load<Format>(row, i, lanes).store(values + i); });
}

template <class Format>
LOOP void store_row(char* row, const float* values, int64_t count) {
  for_each_vector({0, count}, [&](int64_t i, auto lanes) {
    store<Format>(row, i, with_quiet_nans(F32::load(values + i)), lanes);
  });
}

// Calls visit(Format{}) for the format of `type`.
template <class... Formats, class F>
void with_format(Type type, F visit) {
  ((type == Formats::kType ? visit(Formats{}) : void()), ...);
}

}  // namespace FOOTHILL_ISA
}  // namespace foothill
