// Registers of 16-bit words, taken in pairs. Integer sums are exact in any order, so unlike Vec
// these are as wide as the instruction set's registers.
#pragma once

#include "simd/primitives.h"

namespace foothill {
inline namespace FOOTHILL_ISA {

constexpr int kWords = kRegisterBytes / 2, kPairs = kWords / 2;
using Words = Native<int16_t, kWords>::type;
// Unsigned, since sums may wrap around on the way.
using PairSums = Native<uint32_t, kPairs>::type;

// Lane i is a[2i] * b[2i] + a[2i + 1] * b[2i + 1].
INLINE PairSums multiply_pairs(Words a, Words b) {
#if defined(__AVX512F__)
  return (PairSums)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#elif defined(__AVX2__)
  return (PairSums)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#elif defined(__x86_64__)
  return (PairSums)_mm_madd_epi16((__m128i)a, (__m128i)b);
#elif defined(FOOTHILL_NEON)
  return (PairSums)vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
#else
  using Signed = Native<int32_t, kPairs>::type;
  const auto first = [](Words words) { return (Signed)((PairSums)words << 16) >> 16; };
  return (PairSums)(first(a) * first(b)) + (PairSums)(((Signed)a >> 16) * ((Signed)b >> 16));
#endif
}

// The same for the two bytes of each word. Those of `small` are 0 to 127, and b's are signed.
INLINE Words multiply_byte_pairs(Words small, Words b) {
#if defined(__AVX512F__)
  return (Words)_mm512_maddubs_epi16((__m512i)small, (__m512i)b);
#elif defined(__AVX2__)
  return (Words)_mm256_maddubs_epi16((__m256i)small, (__m256i)b);
#elif defined(FOOTHILL_NEON)
  const auto x = (int8x16_t)small, y = (int8x16_t)b;
  return vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y)), vmull_high_s8(x, y));
#else
  return (small & 0xFF) * ((Words)((PairSums)b << 8) >> 8) + (small >> 8) * (b >> 8);
#endif
}

// Within each 16 bytes, pairs the words of a's first half with b's, or those of their second
// halves.
template <int kHalf, int... kWord>
INLINE Words interleave(Words a, Words b, std::integer_sequence<int, kWord...>) {
  return SHUFFLE(a, b, (kWord / 8 * 8 + kHalf * 4 + kWord % 8 / 2 + kWord % 2 * kWords)...);
}
template <int kHalf>
INLINE Words interleave(Words a, Words b) {
  return interleave<kHalf>(a, b, std::make_integer_sequence<int, kWords>{});
}

// Memory past `bytes` is not touched, and reads as zero.
INLINE Words load_words(const void* address, int64_t bytes = kRegisterBytes) {
  Words words{};
  std::memcpy(&words, address, bytes);
  return words;
}

// Calls visit(first, count) on each register's worth of bytes; only the last can have fewer.
template <class F>
INLINE void for_each_register(int64_t bytes, F visit) {
  int64_t first = 0;
  for (; first + kRegisterBytes <= bytes; first += kRegisterBytes) visit(first, kRegisterBytes);
  if (first < bytes) visit(first, bytes - first);
}

}  // namespace FOOTHILL_ISA
}  // namespace foothill
