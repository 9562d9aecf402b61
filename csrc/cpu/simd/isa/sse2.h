// The primitives for any x86-64 processor, where compilers translate the portable ones poorly.
#pragma once

#include <emmintrin.h>

#include "simd/isa/portable.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

using portable::add_square, portable::any, portable::look_up, portable::read_some,
    portable::write_some;

INLINE U32 load_high_halves(const void* address) {
  const I16 words = I16::load(address);
  return U32::from_parts([&](int i) {
    const auto part = (__m128i)words.parts[i / 2];
    return i % 2 ? _mm_unpackhi_epi16(__m128i{}, part) : _mm_unpacklo_epi16(__m128i{}, part);
  });
}
INLINE I32 load_int8(const void* address) {
  const auto bytes = (__m128i)Bytes::load(address).parts[0];
  const I32 repeated = I32::from_parts([&](int i) {
    const __m128i twice = i / 2 ? _mm_unpackhi_epi8(bytes, bytes) : _mm_unpacklo_epi8(bytes, bytes);
    return i % 2 ? _mm_unpackhi_epi16(twice, twice) : _mm_unpacklo_epi16(twice, twice);
  });
  return repeated >> 24;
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

INLINE F32 load_float16(const void* address) { return decode_float16(load_high_halves(address)); }
INLINE void store_float16(void* address, const F32& values) {
  narrow(encode_float16(values)).store(address);
}
INLINE void store_int8(void* address, const F32& values) {
  store_bytes(address, narrow(encode_int8(values)));
}

INLINE void store_past_cache(void* line, const U32& values) {
  for (int i = 0; i < U32::kParts; ++i) {
    _mm_stream_si128(static_cast<__m128i*>(line) + i, (__m128i)values.parts[i]);
  }
}

}  // namespace FOOTHILL_ISA
}  // namespace foothill
