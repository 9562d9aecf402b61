// The primitives for AVX-512 F, BW, DQ and VL.
#pragma once

#include "simd/isa/x86.h"
#include "simd/vec.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

// One shuffle puts word i in the high half of lane i, and its mask clears the low halves.
INLINE U32 load_high_halves(const void* address) {
  const __m512i words = _mm512_castsi256_si512((__m256i)I16::load(address).parts[0]);
  const auto places = (__m512i)(lane_indices() << 16).parts[0];
  return U32::from_parts(
      [&](int) { return _mm512_maskz_permutexvar_epi16(0xAAAAAAAA, places, words); });
}
INLINE I32 load_int8(const void* address) {
  return I32::from_parts(
      [&](int) { return _mm512_cvtepi8_epi32((__m128i)Bytes::load(address).parts[0]); });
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

// a * b + c, rounded once.
INLINE F32 multiply_add(const F32& a, const F32& b, const F32& c) {
  return F32::from_parts([&](int) { return _mm512_fmadd_ps(a.parts[0], b.parts[0], c.parts[0]); });
}

INLINE F32 load_float16(const void* address) {
  return F32::from_parts(
      [&](int) { return _mm512_cvtph_ps((__m256i)I16::load(address).parts[0]); });
}
INLINE void store_float16(void* address, const F32& values) {
  _mm256_storeu_si256(static_cast<__m256i*>(address),
                      _mm512_cvtps_ph(values.parts[0], _MM_FROUND_TO_NEAREST_INT));
}

// NaN, and whatever is beyond int32, becomes the lowest integer.
INLINE I32 round_to_int32(const F32& values) {
  return I32::from_parts([&](int) { return _mm512_cvtps_epi32(values.parts[0]); });
}
// Packing will saturate these, and whatever is too low to convert becomes the lowest integer.
INLINE I32 round_for_int8(const F32& values) {
  const __m512 bounded = min(127.0f, values).parts[0];
  const __mmask16 numbers = _mm512_cmp_ps_mask(bounded, bounded, _CMP_ORD_Q);
  return I32::from_parts([&](int) { return _mm512_maskz_cvtps_epi32(numbers, bounded); });
}
INLINE void store_int8(void* address, const F32& values) {
  _mm_storeu_si128(static_cast<__m128i*>(address),
                   _mm512_cvtsepi32_epi8((__m512i)round_for_int8(values).parts[0]));
}

// Saturates vector(0) to vector(3). Packing stays within 128 bits, and one shuffle mends the order.
template <class F>
INLINE void store_register_of_bytes(void* address, F vector) {
  const auto words = [&](int i) {
    return _mm512_packs_epi32((__m512i)vector(i).parts[0], (__m512i)vector(i + 1).parts[0]);
  };
  const __m512i bytes = _mm512_packs_epi16(words(0), words(2));
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  _mm512_storeu_si512(address, _mm512_permutexvar_epi32(order, bytes));
}

INLINE void store_register_of_int8(void* address, const F32* values) {
  store_register_of_bytes(address, [&](int i) { return round_for_int8(values[i]); });
}

INLINE I16 look_up(const uint8_t* table, const I16& indices) {
  const __m256i twice = _mm256_broadcastsi128_si256((__m128i)Bytes::load(table).parts[0]);
  return I16::from_parts(
      [&](int) { return _mm256_shuffle_epi8(twice, (__m256i)indices.parts[0]); });
}

// Two vectors of 16-bit lanes, which fill one register.
using I16Pair = Vec<int16_t, 2 * kLanes>;

INLINE I16Pair high_halves(const F32& first, const F32& second) {
  const auto odd_words = lane_indices() * 0x40004 + 0x30001;
  return I16Pair::from_parts([&](int) {
    return _mm512_permutex2var_epi16((__m512i)first.parts[0], (__m512i)odd_words.parts[0],
                                     (__m512i)second.parts[0]);
  });
}
INLINE I16Pair look_up(const uint8_t* table, const I16Pair& indices) {
  const __m512i copies = _mm512_broadcast_i32x4((__m128i)Bytes::load(table).parts[0]);
  return I16Pair::from_parts(
      [&](int) { return _mm512_shuffle_epi8(copies, (__m512i)indices.parts[0]); });
}
INLINE void store_bytes(void* address, const I16Pair& values) {
  _mm256_storeu_si256(static_cast<__m256i*>(address),
                      _mm512_cvtepi16_epi8((__m512i)values.parts[0]));
}

INLINE bool any(const I32& mask) { return _mm512_movepi32_mask((__m512i)mask.parts[0]); }

INLINE uint64_t first_bits(int64_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << std::max<int64_t>(count, 0)) - 1;
}

template <int kBytes>
INLINE void read_some(char (&padded)[kBytes], const char* address, int64_t bytes) {
  if constexpr (kBytes == 32) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(padded),
                        _mm256_maskz_loadu_epi8((1u << bytes) - 1, address));
  } else {
    for (int i = 0; i < kBytes; i += 64) {
      _mm512_storeu_si512(padded + i, _mm512_maskz_loadu_epi8(first_bits(bytes - i), address + i));
    }
  }
}

template <int kBytes>
INLINE void write_some(char* address, const char (&padded)[kBytes], int64_t bytes) {
  if constexpr (kBytes == 16) {
    _mm_mask_storeu_epi8(address, (1u << bytes) - 1, (__m128i)Bytes::load(padded).parts[0]);
  } else if constexpr (kBytes == 32) {
    _mm256_mask_storeu_epi8(address, (1u << bytes) - 1, (__m256i)I16::load(padded).parts[0]);
  } else {
    for (int i = 0; i < kBytes; i += 64) {
      _mm512_mask_storeu_epi8(address + i, first_bits(bytes - i), _mm512_loadu_si512(padded + i));
    }
  }
}

INLINE void store_past_cache(void* line, const U32& values) {
  _mm512_stream_si512(static_cast<__m512i*>(line), (__m512i)values.parts[0]);
}

}  // namespace FOOTHILL_ISA
}  // namespace foothill
