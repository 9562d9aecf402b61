// Sixteen lanes on every instruction set, held in as many registers as that takes. A kernel
// written over Vec adds in the same order, and so gives the same bytes, on each of them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "isa.h"
#include "layout.h"
#include "simd/shuffle.h"

// LOOP marks a hot loop: compiled on its own, with all that it calls inlined. With a sanitizer's
// checks in each copy, that would take many minutes to compile.
#ifdef __SANITIZE_ADDRESS__
#define INLINE inline
#define LOOP
#else
#define INLINE inline __attribute__((always_inline))
#define LOOP __attribute__((noinline, flatten))
#endif

// Too long to copy into every loop that calls it.
#define OUTLINE inline __attribute__((noinline))

// The namespace keeps the linker from giving one instruction set another's copy of a function.
namespace foothill {
inline namespace FOOTHILL_ISA {

constexpr Isa kIsa = Isa::FOOTHILL_ISA;
constexpr int kRegisterBytes = kIsa == Isa::avx512 ? 64 : kIsa == Isa::avx2 ? 32 : 16;
constexpr int kLanes = 16;

// On x86-64, so many vectors of 8-bit codes fill one register.
constexpr int kVectorsPerStep = kIsa == Isa::avx512 ? 4 : 2;

template <class T, int kCount>
struct Native {
  typedef T type __attribute__((vector_size(kCount * sizeof(T))));
};

template <class To, class From>
INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

template <class T, int kCount = kLanes>
struct Vec {
  using Lane = T;
  static constexpr int kPartLanes = std::min<int>(kCount, kRegisterBytes / sizeof(T));
  static constexpr int kParts = kCount / kPartLanes;
  using Part = typename Native<T, kPartLanes>::type;
  // A comparison sets every bit of the lanes where it holds.
  using Mask = Vec<std::conditional_t<sizeof(T) == 8, int64_t,
                                      std::conditional_t<sizeof(T) == 4, int32_t, int16_t>>,
                   kCount>;

  Part parts[kParts];

  Vec() = default;
  INLINE Vec(T value) {
    for (int i = 0; i < kParts; ++i) parts[i] = value - Part{};
  }

  // Builds each register from its index.
  template <class F>
  static INLINE Vec from_parts(F part) {
    Vec result;
#pragma GCC unroll 8
    for (int i = 0; i < kParts; ++i) result.parts[i] = (Part)part(i);
    return result;
  }

  static INLINE Vec load(const void* address) {
    return from_parts([&](int i) {
      Part part;
      std::memcpy(&part, static_cast<const char*>(address) + i * sizeof part, sizeof part);
      return part;
    });
  }

  INLINE void store(void* address) const {
#pragma GCC unroll 8
    for (int i = 0; i < kParts; ++i) {
      const Part part = parts[i];
      std::memcpy(static_cast<char*>(address) + i * sizeof part, &part, sizeof part);
    }
  }

  // The same bits as another type of the same size.
  template <class U>
  INLINE Vec<U, kCount> as() const {
    return Vec<U, kCount>::from_parts([&](int i) { return parts[i]; });
  }

#define LANEWISE(Result, op)                                                    \
  friend INLINE Result operator op(const Vec& a, const Vec& b) {                \
    return Result::from_parts([&](int i) { return a.parts[i] op b.parts[i]; }); \
  }
  LANEWISE(Vec, +)
  LANEWISE(Vec, -)
  LANEWISE(Vec, *)
  LANEWISE(Vec, /)
  LANEWISE(Vec, &)
  LANEWISE(Vec, |)
  LANEWISE(Vec, ^)
  LANEWISE(Mask, <)
  LANEWISE(Mask, >)
  LANEWISE(Mask, ==)
  LANEWISE(Mask, !=)
#undef LANEWISE

  friend INLINE Vec operator-(const Vec& a) {
    return from_parts([&](int i) { return -a.parts[i]; });
  }
  friend INLINE Vec operator<<(const Vec& a, int bits) {
    return from_parts([&](int i) { return a.parts[i] << bits; });
  }
  friend INLINE Vec operator>>(const Vec& a, int bits) {
    return from_parts([&](int i) { return a.parts[i] >> bits; });
  }
  friend INLINE Vec select(const Mask& mask, const Vec& yes, const Vec& no) {
    return from_parts([&](int i) { return mask.parts[i] ? yes.parts[i] : no.parts[i]; });
  }

  // Both give `b` where either is NaN.
  friend INLINE Vec min(const Vec& a, const Vec& b) {
    return from_parts([&](int i) {
      const Part x = opaque(a.parts[i]), y = opaque(b.parts[i]);
      return x < y ? x : y;
    });
  }
  friend INLINE Vec max(const Vec& a, const Vec& b) {
    return from_parts([&](int i) {
      const Part x = opaque(a.parts[i]), y = opaque(b.parts[i]);
      return x > y ? x : y;
    });
  }

 private:
  // GCC turns a floating-point minimum with a known constant into a comparison and a blend.
  static INLINE Part opaque(Part part) {
#ifdef __x86_64__
    if constexpr (std::is_floating_point_v<T>) asm("" : "+v"(part));
#endif
    return part;
  }
};

using Bytes = Vec<uint8_t>;
using F32 = Vec<float>;
using F64 = Vec<double>;
using I16 = Vec<int16_t>;
using I32 = Vec<int32_t>;
using U32 = Vec<uint32_t>;

INLINE I32 lane_indices() {
  static constexpr int32_t kIndices[kLanes] = {0, 1, 2,  3,  4,  5,  6,  7,
                                               8, 9, 10, 11, 12, 13, 14, 15};
  return I32::load(kIndices);
}

// The first `count` lanes, and zeros after them.
INLINE F32 first_lanes(const F32& values, int64_t count) {
  return (values.as<int32_t>() & (lane_indices() < static_cast<int32_t>(count))).as<float>();
}

template <int kHalf, class Part, int... kLane>
INLINE Part fold(Part part, std::integer_sequence<int, kLane...> lanes) {
  part += SHUFFLE(part, part, (kLane ^ kHalf)...);
  if constexpr (kHalf > 1) return fold<kHalf / 2>(part, lanes);
  return part;
}

template <class T>
INLINE typename Vec<T>::Part sum_parts(Vec<T> values) {
#pragma GCC unroll 4
  for (int half = Vec<T>::kParts / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) values.parts[i] += values.parts[i + half];
  }
  return values.parts[0];
}

// Adds the upper half of the lanes to the lower half until one is left.
template <class T>
INLINE T sum_lanes(const Vec<T>& values) {
  constexpr int kPartLanes = Vec<T>::kPartLanes;
  return fold<kPartLanes / 2>(sum_parts(values), std::make_integer_sequence<int, kPartLanes>{})[0];
}

// Folds several registers at once: after each round, two of them share one, half the lanes each.
template <int kHalf, int kCount, class Part, int... kLane>
INLINE Part fold_together(Part* parts, std::integer_sequence<int, kLane...> lanes) {
  constexpr int kWidth = sizeof...(kLane), kLeft = std::max(kCount / 2, 1);
#pragma GCC unroll 8
  for (int i = 0; i < kLeft; ++i) {
    const Part a = parts[i], b = parts[i + kCount / 2];
    parts[i] = SHUFFLE(a, b, (kLane + (kLane & kHalf ? kWidth : 0))...) +
               SHUFFLE(a, b, ((kLane ^ kHalf) + (kLane & kHalf ? kWidth : 0))...);
  }
  if constexpr (kHalf > 1) return fold_together<kHalf / 2, kLeft>(parts, lanes);
  return parts[0];
}

template <int kSpacing, class Part, int... kLane>
INLINE Part every_nth_lane(Part part, std::integer_sequence<int, kLane...>) {
  return SHUFFLE(part, part, (kLane * kSpacing % sizeof...(kLane))...);
}

// Lane i is sum_lanes(vectors[i]), for a power of two of vectors. The other lanes are not defined.
template <int kCount, class T>
INLINE Vec<T> sum_lanes_of_each(const Vec<T>* vectors) {
  constexpr int kWidth = Vec<T>::kPartLanes, kTogether = std::min(kWidth, kCount);
  constexpr auto kEachLane = std::make_integer_sequence<int, kWidth>{};
  return Vec<T>::from_parts([&](int part) {
    typename Vec<T>::Part parts[kTogether];
#pragma GCC unroll 16
    for (int i = 0; i < kTogether; ++i) parts[i] = sum_parts(vectors[(part * kWidth + i) % kCount]);
    const auto sums = fold_together<kWidth / 2, kTogether>(parts, kEachLane);
    return every_nth_lane<kWidth / kTogether>(sums, kEachLane);
  });
}

template <class Part, int... kLane>
INLINE Part add_neighbours(Part a, Part b, std::integer_sequence<int, kLane...>) {
  return SHUFFLE(a, b, (2 * kLane)...) + SHUFFLE(a, b, (2 * kLane + 1)...);
}

// Lane i is the sum of lanes 2i and 2i + 1 of the two vectors laid end to end.
template <class T>
INLINE Vec<T> add_neighbours(const Vec<T>& low, const Vec<T>& high) {
  constexpr int kParts = Vec<T>::kParts;
  const auto part = [&](int i) { return i < kParts ? low.parts[i] : high.parts[i - kParts]; };
  return Vec<T>::from_parts([&](int i) {
    return add_neighbours(part(2 * i), part(2 * i + 1),
                          std::make_integer_sequence<int, Vec<T>::kPartLanes>{});
  });
}

// table[indices[lane]] for each lane.
template <class T>
INLINE Vec<T> pick(const T* table, const I32& indices) {
  int32_t index[kLanes];
  indices.store(index);
  return Vec<T>::from_parts([&](int i) {
    typename Vec<T>::Part part{};
#pragma GCC unroll 16
    for (int lane = 0; lane < Vec<T>::kPartLanes; ++lane) {
      part[lane] = table[index[i * Vec<T>::kPartLanes + lane]];
    }
    return part;
  });
}

// table[indices[lane] - origin] by a shuffle, for 32-bit lanes. Each register's indices must be
// less than two registers past its first. SSE2 has no such shuffle.
constexpr bool kCanPickNear = kIsa != Isa::baseline;

template <class T>
INLINE Vec<T> pick_near(const T* table, const int32_t* indices, int32_t origin) {
  constexpr int kWidth = Vec<T>::kPartLanes;
  const I32 all = I32::load(indices);
  return Vec<T>::from_parts([&](int i) {
    const int32_t first = indices[i * kWidth];
    const I32::Part offsets = all.parts[i] - first;
    typename Vec<T>::Part low, high;
    std::memcpy(&low, table + (first - origin), sizeof low);
    std::memcpy(&high, table + (first - origin) + kWidth, sizeof high);
#ifdef __clang__
    return offsets < kWidth ? __builtin_shufflevector(low, offsets)
                            : __builtin_shufflevector(high, offsets);
#else
    return __builtin_shuffle(low, high, offsets);
#endif
  });
}

// Fetches the cache line `bytes` past `address`, which need not exist.
INLINE void prefetch(const void* address, int64_t bytes) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(address) + bytes));
  asm volatile("");  // or GCC drops the call of a lambda that does nothing else
}

// A lane count known to be kLanes.
using AllLanes = std::integral_constant<int64_t, kLanes>;

// Calls visit(index, lanes) on each vector of the range; only the last can have fewer lanes.
template <class F>
INLINE void for_each_vector(Range range, F visit) {
  int64_t index = range.begin;
  for (; index + kLanes <= range.end; index += kLanes) visit(index, AllLanes{});
  if (index < range.end) visit(index, range.end - index);
}

// The same with one copy of `visit`, where there are too few vectors to be worth two.
template <class F>
INLINE void for_each_vector_of_few(Range range, F visit) {
#pragma GCC unroll 1
  for (int64_t index = range.begin; index < range.end; index += kLanes) {
    visit(index, std::min<int64_t>(kLanes, range.end - index));
  }
}

}  // namespace FOOTHILL_ISA
}  // namespace foothill
