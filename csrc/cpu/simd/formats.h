// The element types in memory. A format has a Value, the vector that kernels compute with, and
// loads or stores kLanes elements at any alignment.
#pragma once

#include <limits>

#include "simd/encodings.h"
#include "simd/primitives.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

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

INLINE F32 to_floats(const I32& values) {
  return F32::from_parts(
      [&](int i) { return __builtin_convertvector(values.parts[i], F32::Part); });
}

struct Int32 : AsFloat32<Type::int32> {
  static INLINE F32 load(const char* address) { return to_floats(I32::load(address)); }
  static INLINE void store(char* address, const F32& values) {
    encode_int32(values).store(address);
  }
};

struct BFloat16 : AsFloat32<Type::bfloat16> {
  static INLINE F32 load(const char* address) { return load_high_halves(address).as<float>(); }

  // A NaN stays one only if its low 16 bits are clear.
  static INLINE void store(char* address, const F32& values) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    round_to_high_halves(values).store(address);
#else
    high_halves(rounded(values)).store(address);
#endif
  }
#ifdef __AVX512F__
  static constexpr int kTogether = 2;
  static INLINE void store_together(char* address, const F32* values) {
    high_halves(rounded(values[0]), rounded(values[1])).store(address);
  }
#endif

 private:
  static INLINE F32 rounded(const F32& values) {
    const U32 bits = values.as<uint32_t>();
    return (bits + 0x7FFF + (bits >> 16 & 1)).as<float>();
  }
};

struct Float16 : AsFloat32<Type::float16> {
  static INLINE F32 load(const char* address) { return load_float16(address); }
  static INLINE void store(char* address, const F32& values) { store_float16(address, values); }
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

// The same for several vectors. Any NaN shows in their sum, and seldom is there one.
template <int kCount>
INLINE void quieten_nans(F32 (&vectors)[kCount]) {
  F32 sum = vectors[0];
#pragma GCC unroll 4
  for (int i = 1; i < kCount; ++i) sum = sum + vectors[i];
  if (__builtin_expect(!any(sum != sum), true)) return;
#pragma GCC unroll 4
  for (F32& vector : vectors) vector = with_quiet_nans(vector);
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
  char padded[kLanes * Format::kSize];
  read_some(padded, row + index * Format::kSize, lanes * Format::kSize);
  return Format::load(padded);
}

template <class Format, class Lanes = AllLanes>
INLINE void store(char* row, int64_t index, const typename Format::Value& values,
                  Lanes lanes = {}) {
  if (lanes == kLanes) return Format::store(row + index * Format::kSize, values);
  char padded[kLanes * Format::kSize];
  Format::store(padded, values);
  write_some(row + index * Format::kSize, padded, lanes * Format::kSize);
}

// Some formats store several vectors in fewer instructions than one at a time.
template <class Format, class = void>
constexpr int kStoredTogether = 1;
template <class Format>
constexpr int kStoredTogether<Format, decltype(void(&Format::store_together))> = Format::kTogether;

// Whole vectors, end to end.
template <class Format, int kCount>
INLINE void store_vectors(char* address, const typename Format::Value (&values)[kCount]) {
  constexpr int kTogether = kCount % kStoredTogether<Format> ? 1 : kStoredTogether<Format>;
#pragma GCC unroll 4
  for (int i = 0; i < kCount; i += kTogether, address += kTogether * kLanes * Format::kSize) {
    if constexpr (kTogether > 1) {
      Format::store_together(address, values + i);
    } else {
      Format::store(address, values[i]);
    }
  }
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
