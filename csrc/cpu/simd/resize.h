// Conversions that change the size of a lane. Compilers translate the portable forms poorly on
// x86, so that has intrinsics.
#pragma once

#include "simd/vec.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

// load_high_halves: sixteen 16-bit words, each as the top of a 32-bit lane.
// narrow, store_bytes: the values must fit the narrower signed type.
// load_doubles: sixteen float32 values, widened.
// add_square: total + value * value. A float32's square is exact in float64, so fusing is safe.

#if !defined(__x86_64__) || defined(FOOTHILL_PORTABLE)

template <class To, class From>
INLINE Vec<To> load_converted(const void* address) {
  typename Native<From, kLanes>::type from;
  std::memcpy(&from, address, sizeof from);
  const auto to = __builtin_convertvector(from, typename Native<To, kLanes>::type);
  return Vec<To>::load(&to);
}

INLINE U32 load_high_halves(const void* address) {
  return load_converted<uint32_t, uint16_t>(address) << 16;
}
INLINE I16 narrow(const I32& values) { return load_converted<int16_t, int32_t>(&values); }
INLINE void store_bytes(void* address, const I16& values) {
  load_converted<int8_t, int16_t>(&values).store(address);
}
INLINE F64 load_doubles(const void* address) { return load_converted<double, float>(address); }
INLINE F32 narrow(const F64& values) { return load_converted<float, double>(&values); }
INLINE F64 add_square(const F64& total, const F64& value) { return total + value * value; }

#elif defined(__AVX512F__)

INLINE U32 load_high_halves(const void* address) {
  const auto words = (__m256i)I16::load(address).parts[0];
  return U32::from_parts([&](int) { return _mm512_cvtepu16_epi32(words); }) << 16;
}
INLINE I16 narrow(const I32& values) {
  return I16::from_parts([&](int) { return _mm512_cvtepi32_epi16((__m512i)values.parts[0]); });
}
INLINE void store_bytes(void* address, const I16& values) {
  _mm_storeu_si128(static_cast<__m128i*>(address), _mm256_cvtepi16_epi8((__m256i)values.parts[0]));
}
INLINE F64 load_doubles(const void* address) {
  const auto* floats = static_cast<const float*>(address);
  return F64::from_parts([&](int i) { return _mm512_cvtps_pd(_mm256_loadu_ps(floats + 8 * i)); });
}
INLINE F32 narrow(const F64& values) {
  const __m256 low = _mm512_cvtpd_ps(values.parts[0]), high = _mm512_cvtpd_ps(values.parts[1]);
  return F32::from_parts(
      [&](int) { return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1); });
}
INLINE F64 add_square(const F64& total, const F64& value) {
  return F64::from_parts(
      [&](int i) { return _mm512_fmadd_pd(value.parts[i], value.parts[i], total.parts[i]); });
}

#elif defined(__AVX2__)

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
INLINE I16 narrow(const I32& values) {
  const __m256i packed = _mm256_packs_epi32((__m256i)values.parts[0], (__m256i)values.parts[1]);
  return I16::from_parts([&](int) { return _mm256_permute4x64_epi64(packed, 0b11'01'10'00); });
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

#else

INLINE U32 load_high_halves(const void* address) {
  const I16 words = I16::load(address);
  return U32::from_parts([&](int i) {
    const auto part = (__m128i)words.parts[i / 2];
    return i % 2 ? _mm_unpackhi_epi16(__m128i{}, part) : _mm_unpacklo_epi16(__m128i{}, part);
  });
}
INLINE I16 narrow(const I32& values) {
  return I16::from_parts([&](int i) {
    return _mm_packs_epi32((__m128i)values.parts[2 * i], (__m128i)values.parts[2 * i + 1]);
  });
}
INLINE void store_bytes(void* address, const I16& values) {
  _mm_storeu_si128(static_cast<__m128i*>(address),
                   _mm_packs_epi16((__m128i)values.parts[0], (__m128i)values.parts[1]));
}
INLINE F64 load_doubles(const void* address) {
  const F32 floats = F32::load(address);
  return F64::from_parts([&](int i) {
    const __m128 part = floats.parts[i / 2];
    return _mm_cvtps_pd(i % 2 ? _mm_movehl_ps(part, part) : part);
  });
}
INLINE F32 narrow(const F64& values) {
  return F32::from_parts([&](int i) {
    return _mm_movelh_ps(_mm_cvtpd_ps(values.parts[2 * i]), _mm_cvtpd_ps(values.parts[2 * i + 1]));
  });
}
INLINE F64 add_square(const F64& total, const F64& value) { return total + value * value; }

#endif

INLINE F64 widen(const F32& values) {
  float lanes[kLanes];
  values.store(lanes);
  return load_doubles(lanes);
}

// The top 16 bits of each lane.
template <class T>
INLINE I16 high_halves(const Vec<T>& values) {
  return narrow(values.template as<int32_t>() >> 16);
}

}  // namespace FOOTHILL_ISA
}  // namespace foothill
