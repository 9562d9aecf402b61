// What kernels need beyond lanewise arithmetic, in plain C++. The other files here give the same
// results with one instruction set's intrinsics.
#pragma once

#include "simd/encodings.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

namespace portable {

template <class To, class From>
INLINE Vec<To> load_converted(const void* address) {
  typename Native<From, kLanes>::type from;
  std::memcpy(&from, address, sizeof from);
  const auto to = __builtin_convertvector(from, typename Native<To, kLanes>::type);
  return Vec<To>::load(&to);
}

// Sixteen 16-bit words, each as the top of a 32-bit lane.
INLINE U32 load_high_halves(const void* address) {
  return load_converted<uint32_t, uint16_t>(address) << 16;
}

// Sixteen int8 values, widened.
INLINE I32 load_int8(const void* address) { return load_converted<int32_t, int8_t>(address); }

// For these two, the values must fit the narrower signed type.
INLINE I16 narrow(const I32& values) { return load_converted<int16_t, int32_t>(&values); }
INLINE void store_bytes(void* address, const I16& values) {
  load_converted<int8_t, int16_t>(&values).store(address);
}

// Sixteen float32 values, widened.
INLINE F64 load_doubles(const void* address) { return load_converted<double, float>(address); }
INLINE F32 narrow(const F64& values) { return load_converted<float, double>(&values); }

// `value` is a widened float32. Its square is exact, so the two steps may be fused.
INLINE F64 add_square(const F64& total, const F64& value) { return total + value * value; }

INLINE F32 load_float16(const void* address) { return decode_float16(load_high_halves(address)); }
INLINE void store_float16(void* address, const F32& values) {
  narrow(encode_float16(values)).store(address);
}
INLINE void store_int8(void* address, const F32& values) {
  store_bytes(address, narrow(encode_int8(values)));
}

// table[index] for each lane. The table has 16 entries, and the first is 0.
OUTLINE I16 look_up(const uint8_t* table, const I16& indices) {
  int16_t lanes[kLanes];
  indices.store(lanes);
  for (int16_t& lane : lanes) lane = table[lane];
  return I16::load(lanes);
}

INLINE bool any(const I32& mask) { return sum_lanes(mask) != 0; }

// Copies fewer than kBytes bytes, with no call to the C library.
template <int kBytes>
INLINE void copy_under(char* to, const char* from, int64_t bytes) {
  constexpr int kHalf = kBytes / 2;
  if (bytes & kHalf) {
    const int64_t rest = bytes & (kHalf - 1);
    std::memcpy(to, from, kHalf);
    std::memcpy(to + rest, from + rest, kHalf);
  } else if constexpr (kHalf > 1) {
    copy_under<kHalf>(to, from, bytes);
  }
}

// Part of a vector: fewer than kBytes bytes at `address` are touched, and the rest read as zeros.
template <int kBytes>
INLINE void read_some(char (&padded)[kBytes], const char* address, int64_t bytes) {
  std::memset(padded, 0, kBytes);
  copy_under<kBytes>(padded, address, bytes);
}
template <int kBytes>
INLINE void write_some(char* address, const char (&padded)[kBytes], int64_t bytes) {
  copy_under<kBytes>(address, padded, bytes);
}

// A whole cache line that will not be read again soon.
INLINE void store_past_cache(void* line, const U32& values) { values.store(line); }

}  // namespace portable

}  // namespace FOOTHILL_ISA
}  // namespace foothill
