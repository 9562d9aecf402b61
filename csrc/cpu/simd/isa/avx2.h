// The primitives for AVX2, with FMA and F16C.
#pragma once

#include "simd/isa/portable.h"
#include "simd/isa/x86.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

INLINE U32 load_high_halves(const void* address) {
  const auto* words = static_cast<const __m128i*>(address);
  // Broadcasting is free with a load, and leaves one shuffle that stays within 128 bits.
  const __m256i spread =
      _mm256_setr_epi8(-1, -1, 0, 1, -1, -1, 2, 3, -1, -1, 4, 5, -1, -1, 6, 7, -1, -1, 8, 9, -1, -1,
                       10, 11, -1, -1, 12, 13, -1, -1, 14, 15);
  return U32::from_parts([&](int i) {
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(words + i)), spread);
  });
}
INLINE I32 load_int8(const void* address) {
  const auto* bytes = static_cast<const char*>(address);
  return I32::from_parts(
      [&](int i) { return _mm256_cvtepi8_epi32(_mm_loadu_si64(bytes + 8 * i)); });
}
// Saturates, and leaves the middle two quarters swapped.
INLINE __m256i packed_words(const I32& values) {
  return _mm256_packs_epi32((__m256i)values.parts[0], (__m256i)values.parts[1]);
}
INLINE I16 narrow(const I32& values) {
  const __m256i packed = packed_words(values);
  return I16::from_parts([&](int) { return _mm256_permute4x64_epi64(packed, 0b11'01'10'00); });
}
// To nearest even, with sixteen lanes to an instruction. The average's top bit is the carry out of
// low + 0x7FFF + (high & 1).
INLINE I16 round_to_high_halves(const F32& values) {
  const auto first = (__m256i)values.parts[0], second = (__m256i)values.parts[1];
  const __m256i order = _mm256_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15, 0, 1,
                                         4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
  const __m256i a = _mm256_shuffle_epi8(first, order), b = _mm256_shuffle_epi8(second, order);
  const __m256i low = _mm256_unpacklo_epi64(a, b), high = _mm256_unpackhi_epi64(a, b);
  const __m256i bias = (high & _mm256_set1_epi16(1)) | _mm256_set1_epi16(0x7FFE);
  const __m256i rounded =
      _mm256_sub_epi16(high, _mm256_srai_epi16(_mm256_avg_epu16(low, bias), 15));
  return I16::from_parts([&](int) { return _mm256_permute4x64_epi64(rounded, 0b11'01'10'00); });
}
INLINE void store_bytes(void* address, const I16& values) {
  const auto words = (__m256i)values.parts[0];
  _mm_storeu_si128(
      static_cast<__m128i*>(address),
      _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
}
INLINE F64 load_doubles(const void* address) {
  const auto* floats = static_cast<const float*>(address);
  return F64::from_parts([&](int i) { return _mm256_cvtps_pd(_mm_loadu_ps(floats + 4 * i)); });
}
INLINE F32 narrow(const F64& values) {
  return F32::from_parts([&](int i) {
    return _mm256_setr_m128(_mm256_cvtpd_ps(values.parts[2 * i]),
                            _mm256_cvtpd_ps(values.parts[2 * i + 1]));
  });
}
INLINE F64 add_square(const F64& total, const F64& value) {
  return F64::from_parts(
      [&](int i) { return _mm256_fmadd_pd(value.parts[i], value.parts[i], total.parts[i]); });
}

// a * b + c, rounded once.
INLINE F32 multiply_add(const F32& a, const F32& b, const F32& c) {
  return F32::from_parts(
      [&](int i) { return _mm256_fmadd_ps(a.parts[i], b.parts[i], c.parts[i]); });
}

INLINE F32 load_float16(const void* address) {
  const auto* halves = static_cast<const __m128i*>(address);
  return F32::from_parts([&](int i) { return _mm256_cvtph_ps(_mm_loadu_si128(halves + i)); });
}
INLINE void store_float16(void* address, const F32& values) {
  for (int i = 0; i < F32::kParts; ++i) {
    _mm_storeu_si128(static_cast<__m128i*>(address) + i,
                     _mm256_cvtps_ph(values.parts[i], _MM_FROUND_TO_NEAREST_INT));
  }
}

// NaN, and whatever is beyond int32, becomes the lowest integer.
INLINE I32 round_to_int32(const F32& values) {
  return I32::from_parts([&](int i) { return _mm256_cvtps_epi32(values.parts[i]); });
}
// Packing will saturate these.
INLINE I32 round_for_int8(const F32& values) {
  const F32 bounded = min(127.0f, values);
  return round_to_int32(bounded) & (bounded == bounded);
}
INLINE void store_int8(void* address, const F32& values) {
  store_bytes(address, narrow(round_for_int8(values)));
}

// Packing stays within 128 bits. After two rounds of it, one shuffle mends the order.
INLINE void store_in_order(void* address, __m256i bytes) {
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  _mm256_storeu_si256(static_cast<__m256i*>(address), _mm256_permutevar8x32_epi32(bytes, order));
}

// Saturates vector(0) and vector(1).
template <class F>
INLINE void store_register_of_bytes(void* address, F vector) {
  store_in_order(address, _mm256_packs_epi16(packed_words(vector(0)), packed_words(vector(1))));
}

// NaN and overflow give the lowest integer. It costs less to look for that than to prevent it.
INLINE void store_register_of_int8(void* address, const F32* values) {
  const auto converted = [&](int i) { return round_to_int32(values[i]); };
  const __m256i least = _mm256_min_epi16(packed_words(converted(0)), packed_words(converted(1)));
  if (__builtin_expect(
          _mm256_movemask_epi8(_mm256_cmpeq_epi16(least, _mm256_set1_epi16(INT16_MIN))), 0)) {
    return store_register_of_bytes(address, [&](int i) { return round_for_int8(values[i]); });
  }
  store_register_of_bytes(address, converted);
}

INLINE bool any_nan(const F32& a, const F32& b) {
  return _mm256_movemask_ps(_mm256_or_ps(_mm256_cmp_ps(a.parts[0], a.parts[1], _CMP_UNORD_Q),
                                         _mm256_cmp_ps(b.parts[0], b.parts[1], _CMP_UNORD_Q)));
}

// Rounds two vectors without NaNs as `encode_magnitude` does, in fewer instructions. Each sum there
// has the rounder's exponent in its high word and the steps in its low one, and one multiply-add of
// the two words joins them.
template <int kMantissaBits, int kMinExponent>
INLINE void store_register_of_float8(void* address, const F32* values, float largest) {
  constexpr int kDropped = kFloatMantissaBits - kMantissaBits, kShift = 7 - kMantissaBits;
  constexpr int32_t kSmallestNormal = (kFloatBias + kMinExponent) << kFloatMantissaBits;
  constexpr int32_t kToRounder = kDropped << kFloatMantissaBits;
  const auto codes = [&](const F32& vector) {
    const F32 size = min(magnitude(vector), largest);
    const I32 rounder = max(size.as<int32_t>() & 0x7F800000, kSmallestNormal) + kToRounder;
    const F32 sum = size + rounder.as<float>();
    const __m256i words = packed_words(I32::from_parts([&](int i) {
      return _mm256_madd_epi16((__m256i)sum.parts[i], _mm256_set1_epi32(1 << 16 | 1 << kShift));
    }));
    const __m256i origin = _mm256_set1_epi16((kSmallestNormal + kToRounder) >> 16);
    return _mm256_srli_epi16(_mm256_sub_epi16(words, origin), kShift);
  };
  const auto signs = [](const F32& vector) { return packed_words(vector.as<int32_t>()); };
  store_in_order(address, _mm256_packs_epi16(codes(values[0]), codes(values[1])) |
                              (_mm256_packs_epi16(signs(values[0]), signs(values[1])) &
                               _mm256_set1_epi8(-0x80)));
}

INLINE I16 look_up(const uint8_t* table, const I16& indices) {
  const __m256i twice = _mm256_broadcastsi128_si256((__m128i)Bytes::load(table).parts[0]);
  return I16::from_parts(
      [&](int) { return _mm256_shuffle_epi8(twice, (__m256i)indices.parts[0]); });
}

INLINE bool any(const I32& mask) {
  return _mm256_movemask_ps((__m256)(mask.parts[0] | mask.parts[1]));
}

// The masked load takes whole 32-bit words. The masked store is too slow on AMD's processors.
template <int kBytes>
INLINE void read_some(char (&padded)[kBytes], const char* address, int64_t bytes) {
  if (bytes % 4) return portable::read_some(padded, address, bytes);
#pragma GCC unroll 4
  for (int i = 0; i < kBytes; i += 32) {
    const auto wanted = lane_indices().parts[0] < static_cast<int32_t>(bytes - i) / 4;
    _mm256_storeu_si256(
        reinterpret_cast<__m256i*>(padded + i),
        _mm256_maskload_epi32(reinterpret_cast<const int*>(address + i), (__m256i)wanted));
  }
}
using portable::write_some;

INLINE void store_past_cache(void* line, const U32& values) {
  for (int i = 0; i < U32::kParts; ++i) {
    _mm256_stream_si256(static_cast<__m256i*>(line) + i, (__m256i)values.parts[i]);
  }
}

}  // namespace FOOTHILL_ISA
}  // namespace foothill
