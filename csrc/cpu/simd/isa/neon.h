// The primitives for 64-bit Arm.
#pragma once

#include <arm_neon.h>

#include "simd/isa/portable.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

using portable::read_some, portable::store_past_cache, portable::write_some;

INLINE U32 load_high_halves(const void* address) {
  const I16 words = I16::load(address);
  return U32::from_parts([&](int i) {
    const auto part = (uint16x8_t)words.parts[i / 2];
    return i % 2 ? vshll_high_n_u16(part, 16) : vshll_n_u16(vget_low_u16(part), 16);
  });
}
INLINE I32 load_int8(const void* address) {
  const auto bytes = (int8x16_t)Bytes::load(address).parts[0];
  return I32::from_parts([&](int i) {
    const int16x8_t words = i / 2 ? vmovl_high_s8(bytes) : vmovl_s8(vget_low_s8(bytes));
    return i % 2 ? vmovl_high_s16(words) : vmovl_s16(vget_low_s16(words));
  });
}
INLINE I16 narrow(const I32& values) {
  return I16::from_parts([&](int i) {
    return vuzp1q_s16((int16x8_t)values.parts[2 * i], (int16x8_t)values.parts[2 * i + 1]);
  });
}
INLINE void store_bytes(void* address, const I16& values) {
  vst1q_s8(static_cast<int8_t*>(address),
           vuzp1q_s8((int8x16_t)values.parts[0], (int8x16_t)values.parts[1]));
}
INLINE F64 load_doubles(const void* address) {
  const F32 floats = F32::load(address);
  return F64::from_parts([&](int i) {
    const auto part = (float32x4_t)floats.parts[i / 2];
    return i % 2 ? vcvt_high_f64_f32(part) : vcvt_f64_f32(vget_low_f32(part));
  });
}
INLINE F32 narrow(const F64& values) {
  return F32::from_parts([&](int i) {
    return vcvt_high_f32_f64(vcvt_f32_f64(values.parts[2 * i]), values.parts[2 * i + 1]);
  });
}
INLINE F64 add_square(const F64& total, const F64& value) {
  return F64::from_parts(
      [&](int i) { return vfmaq_f64(total.parts[i], value.parts[i], value.parts[i]); });
}

// a * b + c, rounded once.
INLINE F32 multiply_add(const F32& a, const F32& b, const F32& c) {
  return F32::from_parts([&](int i) { return vfmaq_f32(c.parts[i], a.parts[i], b.parts[i]); });
}

INLINE F32 load_float16(const void* address) {
  const I16 words = I16::load(address);
  return F32::from_parts([&](int i) {
    const auto part = (float16x8_t)words.parts[i / 2];
    return i % 2 ? vcvt_high_f32_f16(part) : vcvt_f32_f16(vget_low_f16(part));
  });
}
INLINE void store_float16(void* address, const F32& values) {
  I16::from_parts([&](int i) {
    return vcvt_high_f16_f32(vcvt_f16_f32(values.parts[2 * i]), values.parts[2 * i + 1]);
  }).store(address);
}

// The conversion itself saturates, and turns NaN into 0.
INLINE void store_int8(void* address, const F32& values) {
  const auto words = [&](int i) {
    return vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(values.parts[i])),
                           vcvtnq_s32_f32(values.parts[i + 1]));
  };
  vst1q_s8(static_cast<int8_t*>(address), vqmovn_high_s16(vqmovn_s16(words(0)), words(2)));
}

INLINE I16 look_up(const uint8_t* table, const I16& indices) {
  return I16::from_parts(
      [&](int i) { return vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)indices.parts[i]); });
}

INLINE bool any(const I32& mask) {
  return vmaxvq_u32((uint32x4_t)(mask.parts[0] | mask.parts[1] | mask.parts[2] | mask.parts[3]));
}

}  // namespace FOOTHILL_ISA
}  // namespace foothill
