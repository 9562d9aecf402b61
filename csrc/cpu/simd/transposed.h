// Reads a few words from each of several lines, so that each lane has one line's.
#pragma once

#include <array>

#include "simd/primitives.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

// A register of pieces of 16 bytes, which lie `stride` apart.
INLINE U32::Part load_pieces(const char* address, [[maybe_unused]] int64_t stride) {
  const auto piece = [&](int i) { return Bytes::load(address + i * stride).parts[0]; };
#if defined(__AVX2__)
  const auto two = [&](int i) {
    return _mm256_set_m128i((__m128i)piece(i + 1), (__m128i)piece(i));
  };
#endif
#if defined(__AVX512F__)
  return (U32::Part)_mm512_inserti32x8(_mm512_castsi256_si512(two(0)), two(2), 1);
#elif defined(__AVX2__)
  return (U32::Part)two(0);
#else
  return (U32::Part)piece(0);
#endif
}

// Within each piece, takes runs of kRun lanes from a and b in turn, from half kHalf of each.
template <int kRun, int kHalf, int... kLane>
INLINE U32::Part zip(U32::Part a, U32::Part b, std::integer_sequence<int, kLane...>) {
  return SHUFFLE(a, b,
                 (kLane / 4 * 4 + 2 * kHalf + (kRun == 2 ? kLane % 2 : kLane % 4 / 2) +
                  kLane / kRun % 2 * U32::kPartLanes)...);
}

// Lane j of result i is the 32-bit word i of line j.
INLINE std::array<U32, 4> load_transposed(const void* first_line, int64_t stride) {
  constexpr auto kEachLane = std::make_integer_sequence<int, U32::kPartLanes>{};
  std::array<U32, 4> words;
#pragma GCC unroll 4
  for (int part = 0; part < U32::kParts; ++part) {
    const char* const first =
        static_cast<const char*>(first_line) + part * U32::kPartLanes * stride;
    const auto lines = [&](int i) { return load_pieces(first + i * stride, 4 * stride); };
    const U32::Part a = lines(0), b = lines(1), c = lines(2), d = lines(3);
    const U32::Part ab[] = {zip<1, 0>(a, b, kEachLane), zip<1, 1>(a, b, kEachLane)};
    const U32::Part cd[] = {zip<1, 0>(c, d, kEachLane), zip<1, 1>(c, d, kEachLane)};
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
      words[2 * half].parts[part] = zip<2, 0>(ab[half], cd[half], kEachLane);
      words[2 * half + 1].parts[part] = zip<2, 1>(ab[half], cd[half], kEachLane);
    }
  }
  return words;
}

}  // namespace FOOTHILL_ISA
}  // namespace foothill
